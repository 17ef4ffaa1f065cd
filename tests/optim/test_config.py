import dataclasses
import inspect
import json

import numpy as np
import pytest
import torch

from sparkdl import optim
from sparkdl.optim.config import OPTIMIZERS, SCHEDULES, from_config, to_config

EVERY_SCHEDULE = [
    optim.StepLR(np.float32(0.5), np.int64(3), interval="epoch"),
    optim.MultiStepLR(0.1, np.array([5, 2])),
    optim.ExponentialLR(0.1, 0.9),
    optim.PolynomialLR(0.1, power=2),
    optim.CosineAnnealingLR(0.1, 7),
    optim.OneCycleLR(0.1, three_phase=True),
    optim.ReduceLROnPlateau(0.1, "val_accuracy"),
    optim.Warmup(optim.CosineAnnealingLR(0.1), 5),
]


def test_every_optimizer_and_schedule_survives_json():
    public = {getattr(optim, name) for name in optim.__all__}
    assert public - {optim.Group, optim.L1L2, optim.Optimizer, optim.Schedule} == {
        *OPTIMIZERS.values(),
        *map(type, EVERY_SCHEDULE),
    }
    assert set(SCHEDULES.values()) == set(map(type, EVERY_SCHEDULE))
    for kind in OPTIMIZERS.values():
        for lr in [0.25, *EVERY_SCHEDULE]:
            config = to_config(kind(lr))
            assert json.loads(json.dumps(config)) == config
            assert {from_config(config)} == {kind(lr)}


def test_names_take_any_letter_case():
    config = {"name": "AdamW", "lr": {"name": "COSINE", "lr": 1, "T_max": 9}, "betas": [0.5, 0.9]}
    assert from_config(config) == optim.AdamW(optim.CosineAnnealingLR(1.0, 9), (0.5, 0.9))


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad"])
def test_arguments_and_defaults_are_pytorchs(name):
    ours = [x for x in dataclasses.asdict(getattr(optim, name)()).items() if x[0] != "groups"]
    theirs = list(inspect.signature(getattr(torch.optim, name)).parameters.values())[1:]
    assert ours == [(each.name, each.default) for each in theirs[: len(ours)]]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("adam", "optimizer: expected a table with a name"),
        ({"lr": 0.1}, "optimizer: expected a table with a name"),
        ({"name": "adma"}, "optimizer.name: .* did you mean 'adam'"),
        ({"name": "sgd", "momentun": 0.9}, r"optimizer \(sgd\): key: .* did you mean 'momentum'"),
        ({"name": "sgd", "lr": "0.1"}, "SGD: lr: expected a finite number, got '0.1'"),
        ({"name": "sgd", "lr": {"name": "cosin"}}, "optimizer.lr.name: .* did you mean 'cosine'"),
        ({"name": "sgd", "lr": {"name": "step", "lr": 1}}, r"keys \['lr', 'step_size'\], got"),
        ({"name": "sgd", "lr": {"name": "cosine", "t_max": 1}}, "did you mean 'T_max'"),
    ],
)
def test_a_bad_configuration_is_refused(config, message):
    with pytest.raises(ValueError, match=message):
        from_config(config)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.SGD(-1), "SGD: lr: expected a number at least 0, got -1"),
        (lambda: optim.SGD(float("nan")), "SGD: lr: expected a finite number"),
        (lambda: optim.SGD(nesterov=True), "SGD: momentum: .* with nesterov=True, got 0"),
        (lambda: optim.SGD(1, 0.9, 0.1, nesterov=True), "SGD: dampening"),
        (lambda: optim.Adam(betas=0.9), "Adam: betas: expected two numbers"),
        (lambda: optim.AdamW(betas=(0.9, 1)), "AdamW: betas: .* below 1, got 1"),
        (lambda: optim.RMSprop(eps=0), "RMSprop: eps"),
        (lambda: optim.LAMB(weight_decay=-1), "LAMB: weight_decay"),
        (lambda: optim.LARS(trust_coefficient=0), "LARS: trust_coefficient"),
        (lambda: optim.L1L2(l2=-1), "L1L2: l2"),
        (lambda: optim.StepLR(0.1, 0), "StepLR: step_size"),
        (lambda: optim.StepLR(0.1, 1, interval="epochs"), "did you mean 'epoch'"),
        (lambda: optim.MultiStepLR(0.1, 5), "milestones: expected a list of integers"),
        (lambda: optim.ReduceLROnPlateau(0.1, factor=1), "ReduceLROnPlateau: factor"),
        (lambda: optim.ReduceLROnPlateau(0.1, "val_acuracy"), "did you mean 'accuracy'"),
        (lambda: optim.Warmup(optim.Warmup(0.1, 2), 2), "without a warm-up"),
    ],
)
def test_a_bad_argument_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
