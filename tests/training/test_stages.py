"""A stage reads no weight that has yet to arrive or has been replaced, and leaves finished
gradients alone."""

import numpy as np
import pytest

import sparkdl
from sparkdl import nn, ops, zoo
from sparkdl.training.workers.local import LocalChannel
from tests.zoo import checkpoints

RANDOM = np.random.default_rng(0)


class Spoiler:
    """Stands for a link. Between stages, every weight that may be on the wire is NaN."""

    overlaps, waited = True, 0

    def __init__(self, channel):
        self.weights, self.gradient = channel.weights, channel._worker._gradient
        spans = [each.driver for each in reversed(channel._slices)]
        self.places = np.concatenate([np.arange(x.start, x.stop) for x in spans])
        self.whole, self.sent = self.weights.copy(), []

    def begin(self, denominator):
        pass

    def gate(self, needed, finished):
        usable = self.places[: min(needed, finished)]
        self.weights[self.places] = np.nan
        self.weights[usable] = self.whole[usable]
        self.sent.append((finished, self.gradient[finished:].copy()))

    def finish(self):
        self.weights[:] = self.whole
        for finished, values in self.sent:
            np.testing.assert_array_equal(self.gradient[finished:], values)
        return len(self.sent)


class Tied(nn.Module):
    """Its layers run in another order than they lie, and one runs twice."""

    def __init__(self):
        super().__init__()
        self.head, self.twice, self.side = nn.Linear(12, 3), nn.Linear(6, 6), nn.Linear(6, 6)

    def forward(self, x):
        return self.head(ops.cat([self.twice(self.twice(x).tanh()), self.side(x).relu()], 1))


def packed_text(folder):
    checkpoints.write(folder, "bert", "")
    return zoo.pretrained(folder, classes=3), ["card " * i for i in range(8)]


MODELS = {
    "tied": lambda _: (sparkdl.Model(Tied(), (6,)), RANDOM.random((8, 6))),
    "residual": lambda _: (sparkdl.Model(zoo.resnet20(3), (3, 8, 8)), RANDOM.random((8, 3, 8, 8))),
    "packed": packed_text,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_step_in_stages_equals_a_whole_one(name, tmp_path, monkeypatch):
    model, rows = MODELS[name](tmp_path)
    start, stages, plain_sum = model.state_dict(), [], LocalChannel.sum

    def trained():
        model.load_state_dict(start)
        sparkdl.fit(model, (rows, np.arange(8) % 3), epochs=2, shards=2, progress=False)
        return model.state_dict()

    def staged_sum(channel, request, update):
        def step(shard, link, **settings):
            spoiler = Spoiler(channel)
            total = type(channel._worker).step(channel._worker, shard, spoiler, **settings)
            stages.append(spoiler.finish())
            return total

        channel._worker.step = step
        return plain_sum(channel, request, update)

    expected = trained()
    monkeypatch.setattr(LocalChannel, "sum", staged_sum)
    np.testing.assert_equal(trained(), expected)
    assert min(stages) > 1
