"""The loop's own behaviour, in this process."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import torch

import sparkdl
from sparkdl import losses, nn, optim
from tests.training.rows import assert_weights, classified, fit, small_model

X, Y = classified()


def test_records_count_from_one_and_reach_the_callbacks():
    seen, model = [], small_model()
    before = sparkdl.evaluate(model, (X, Y))["loss"]
    frozen = optim.SGD(lr=0.0)
    history = fit(
        model,
        (X, Y),
        optimizer=frozen,
        batch_size=51,
        epochs=2,
        on_step=seen.append,
        on_epoch=seen.append,
    )
    assert [(s.step, s.epoch, s.rows) for s in history.steps] == [
        (1, 1, 51), (2, 1, 51), (3, 1, 1), (4, 2, 51), (5, 2, 51), (6, 2, 1),
    ]  # fmt: skip
    assert seen == [*history.steps[:3], history.epochs[0], *history.steps[3:], history.epochs[1]]
    assert [epoch.loss for epoch in history.epochs] == pytest.approx([before] * 2, abs=1e-14)
    assert history.steps[0].loss != history.steps[3].loss  # each epoch has its own order


def test_the_model_is_current_inside_a_callback():
    model, seen = small_model(), []
    fit(model, (X, Y), epochs=2, on_step=lambda _: seen.append(model.predict(X)))
    assert not np.array_equal(seen[0], seen[1])
    np.testing.assert_array_equal(seen[1], model.predict(X))


def test_arrays_tables_and_datasets_train_alike(tmp_path):
    table = pa.table({"x.a": X[:, 0], "x.rest": list(X[:, 1:]), "y": Y})
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=10)
    expected = small_model()
    fit(expected, (X, Y), batch_size=16)
    for data in (table, ds.dataset(tmp_path), table.to_pandas()):
        model = small_model()
        fit(model, data, batch_size=16, features=["x.a", "x.rest"], label="y")
        assert_weights(model, expected, 0)


def test_training_in_process_needs_no_spark():
    program = (
        "import sys, numpy, sparkdl;"
        "model = sparkdl.Model(sparkdl.nn.Linear(2, 2), (2,));"
        "sparkdl.fit(model, (numpy.eye(2), numpy.arange(2)));"
        "assert not {'pyspark', 'torch'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = done.stderr.splitlines()
    assert "\r" not in done.stderr
    assert all(word in lines[0] for word in ("loss", "rows/s", "left"))
    assert lines[-1].startswith("epoch 3/3")


def test_text_labels_become_class_names():
    names = np.array(["süß", "a b", "犬"])
    model, expected = small_model(), small_model()
    fit(model, (X, names[Y]))
    fit(expected, (X, np.array([1, 0, 2])[Y]))
    assert model.class_names == ["a b", "süß", "犬"]
    assert_weights(model, expected, 0)
    with pytest.raises(ValueError, match="cat"):
        sparkdl.evaluate(model, (X[:1], np.array(["cat"])))


@pytest.mark.parametrize("epochs", [4, 50])
def test_early_stopping_restores_the_best_weights(epochs):
    model, kept = small_model(nn.BatchNorm1d(8)), []
    contrary = (X, (Y + 1) % 3)  # training can only make this worse
    history = fit(
        model,
        (X, Y),
        optimizer=optim.SGD(lr=0.5),
        epochs=epochs,
        validation=contrary,
        early_stopping=sparkdl.EarlyStopping(patience=5),
        on_epoch=lambda _: kept.append(model.state_dict()),
    )
    best = int(np.argmin([epoch.val_loss for epoch in history.epochs]))
    assert best < len(kept) - 1
    assert len(kept) == min(epochs, best + 6)
    assert_weights(model, kept[best], 0)


def test_early_stopping_and_plateaus_know_which_way_is_better():
    history = fit(
        small_model(),
        (X, Y),
        optimizer=optim.SGD(lr=optim.ReduceLROnPlateau(0.5, "val_accuracy", patience=0)),
        epochs=200,
        validation=(X, Y),
        early_stopping=sparkdl.EarlyStopping("val_accuracy", patience=3),
    )
    accuracy = [epoch.val_accuracy for epoch in history.epochs]
    assert accuracy[0] < max(accuracy) == accuracy[-4]
    assert history.steps[-1].lr < history.steps[0].lr == 0.5


def test_divergence_names_its_step_and_keeps_the_last_finite_weights():
    model, kept = small_model(outputs=6), []
    with pytest.raises(ValueError, match="diverged at step") as caught:
        fit(
            model,
            (X, X),
            loss="mse",
            optimizer=optim.SGD(lr=1e30),
            epochs=100,
            on_step=lambda _: kept.append(model.state_dict()),
        )
    assert f"step {len(kept) + 1}:" in str(caught.value)
    assert all(np.isfinite(array).all() for array in kept[-1].values())
    assert_weights(model, kept[-1], 0)


def test_frozen_layers_stay_as_they_are():
    body = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8)).freeze()
    model = sparkdl.Model(nn.Sequential(body, nn.Linear(8, 3)), (6,))
    before = model.state_dict()
    fit(model, (X, Y), optimizer=optim.AdamW(weight_decay=0.1))
    moved = [name for name, array in model.state_dict().items() if (array != before[name]).any()]
    assert moved == ["1.weight", "1.bias"]


def two_heads(nn):
    class TwoHeads(nn.Module):
        def __init__(self):
            super().__init__()
            self.shared, self.classes, self.value = (
                nn.Linear(3, 5),
                nn.Linear(5, 3),
                nn.Linear(5, 2),
            )

        def forward(self, a, b):
            hidden = (self.shared(a) * self.shared(b)).tanh()
            return self.classes(hidden), self.value(hidden)

    return TwoHeads()


def test_several_inputs_outputs_and_losses_follow_pytorch():
    peer = two_heads(torch.nn).double()
    model = sparkdl.Model(two_heads(nn), [(3,), (3,)], dtype="float64")
    model.load_state_dict(peer.state_dict())
    inputs, labels = [X[:, :3], X[:, 3:]], [Y, X[:, :2]]
    weights = [1.0, 3.0, 0.5]
    history = fit(
        model,
        (inputs, labels),
        loss=[losses.CrossEntropyLoss(weights, ignore_index=2), "huber"],
        optimizer=optim.SGD(lr=0.1),
        epochs=3,
        validation=(inputs, labels),
        metrics=["accuracy", "mae"],
    )
    criteria = (
        torch.nn.CrossEntropyLoss(torch.tensor(weights).double(), ignore_index=2),
        torch.nn.HuberLoss(),
    )
    optimizer = torch.optim.SGD(peer.parameters(), lr=0.1)
    for step in history.steps:
        optimizer.zero_grad()
        outputs = peer(*map(torch.tensor, inputs))
        loss = sum(f(y, torch.tensor(t)) for f, y, t in zip(criteria, outputs, labels, strict=True))
        loss.backward()
        optimizer.step()
        assert step.loss == pytest.approx(loss.item(), abs=1e-13)
    assert_weights(model, peer, 1e-13)
    assert {"loss_0", "val_loss_1", "val_accuracy_0", "val_mae_1"} < set(history.epochs[0])


def test_a_row_weight_counts_as_copies_of_the_row():
    copies = np.arange(len(X)) % 3
    weighted, repeated = small_model(), small_model()
    fit(weighted, (X, Y, copies), weight="weight", epochs=3)
    fit(repeated, (X.repeat(copies, axis=0), Y.repeat(copies)), epochs=3)
    assert_weights(weighted, repeated, 1e-14)


def test_augmentation_changes_training_rows_only():
    images = np.random.default_rng(0).random((20, 1, 5, 5))
    data = (images, np.arange(20) % 2)
    model = sparkdl.Model(nn.Sequential(nn.Flatten(), nn.Linear(25, 2)), (1, 5, 5))
    plain = sparkdl.evaluate(model, data)["loss"]
    augment = sparkdl.Augment(flip=True, pad=1)
    epoch = fit(model, data, optimizer=optim.SGD(lr=0.0), augment=augment, validation=data).epochs[
        0
    ]
    assert epoch.val_loss == pytest.approx(plain)
    assert epoch.loss != pytest.approx(plain)
