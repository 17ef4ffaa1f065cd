import numpy as np
import pytest

import sparkdl
from sparkdl import Model, nn
from tests.nn.case import network

X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


def classifier():
    body = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 6))
    model = Model(nn.Sequential({"body": body, "head": nn.Linear(6, 2)}), (4,))
    model.class_names = ["no", "yes"]
    return model


@pytest.mark.parametrize(("path", "count"), [("body.0", 1), ("body.2", 3), ("body", 4)])
def test_it_ends_at_the_layer(path, count, tmp_path):
    model = classifier()
    model.forward(X)
    body = nn.Sequential(*[nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 6)][:count])
    expected = Model(nn.Sequential({"body": body}), (4,))
    expected.load_state_dict(model.state_dict(), strict=False)
    model.extract(path).save(tmp_path)
    part = sparkdl.load(tmp_path)
    np.testing.assert_equal(part.state_dict(), expected.state_dict())
    np.testing.assert_array_equal(part.predict(X), expected.predict(X))
    assert part.class_names is None


def test_its_weights_are_a_copy():
    model = classifier()
    before, part = model.state_dict(), model.extract("head")
    sparkdl.fit(part, (X, np.array(["no", "yes"] * 2 + ["no"])), progress=False)
    np.testing.assert_equal(model.state_dict(), before)
    assert not np.array_equal(part.predict(X), model.predict(X))


def test_it_keeps_both_modes():
    class Doubling(nn.Module):
        def forward(self, x):
            return x * 2 if self.training else -x

    part = Model(nn.Sequential(Doubling(), nn.Linear(4, 1)), (4,)).extract("0")
    np.testing.assert_equal([part.predict(X), part.forward(X)], [-X, 2 * X])


def test_a_layer_that_is_called_twice_gives_a_tuple():
    towers = network(nn, lambda x, tower: tower(x) * tower(-x), tower=nn.ReLU())
    np.testing.assert_equal(
        Model(towers, (4,)).extract("tower").predict(X), (X.clip(0), (-X).clip(0))
    )


def test_an_unknown_path_is_refused():
    with pytest.raises(ValueError, match=r"got 'heat'; did you mean 'head'\?"):
        classifier().extract("heat")


def test_the_empty_path_is_the_whole_network():
    model = Model(network(nn, lambda x, head: head(x + 1), head=nn.Linear(4, 2)), (4,))
    np.testing.assert_array_equal(model.extract("").predict(X), model.predict(X))
