import json
import re

import numpy as np
import pytest
import torch

import sparkdl
from sparkdl import Model, nn, optim
from sparkdl.optim import config
from tests.nn.comparison import assert_close

GROUPS = [optim.Group("*.bias", weight_decay=0), optim.Group("1.*", lr_scale=0.1, weight_decay=0.5)]
IDS, LABELS = np.arange(8)[:, None] % 5, np.arange(8) % 3


def layers(nn, sparse=False):
    return nn.Sequential(
        *(nn.Embedding(5, 4, sparse=sparse), nn.Linear(4, 6), nn.Flatten(), nn.Linear(6, 3))
    )


def fitted(optimizer, sparse=False):
    model = Model(layers(nn, sparse), (1,), dtype="float64")
    sparkdl.fit(model, (IDS, LABELS), optimizer=optimizer, epochs=5, progress=False)
    return model.state_dict()


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad"])
def test_groups_equal_pytorchs(name):
    peer = layers(torch.nn).double()
    start = Model(layers(nn), (1,), dtype="float64").state_dict()
    peer.load_state_dict({key: torch.tensor(x) for key, x in start.items()})
    groups = [
        {"params": [peer[1].bias, peer[3].bias], "weight_decay": 0},
        {"params": [peer[1].weight], "lr": 0.005, "weight_decay": 0.5},
        {"params": [peer[0].weight, peer[3].weight]},
    ]
    optimizer = getattr(torch.optim, name)(groups, lr=0.05, weight_decay=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(peer(torch.tensor(IDS)), torch.tensor(LABELS)).backward()
        optimizer.step()
    for key, array in fitted(getattr(optim, name)(0.05, weight_decay=0.1, groups=GROUPS)).items():
        assert_close(array, peer.state_dict()[key], "float64", key)


def test_a_sparse_table_follows_its_group():
    optimizer = optim.SGD(0.1, groups=[optim.Group("0.*", lr_scale=3, weight_decay=0.2)])
    for key, array in fitted(optimizer, sparse=True).items():
        assert_close(array, fitted(optimizer)[key], "float64", key)


def test_a_shared_parameter_matches_by_any_of_its_names():
    shared = nn.Linear(3, 3)
    model = Model(nn.Sequential(shared, shared), (3,))
    before, optimizer = model.state_dict(), optim.SGD(1, groups=[optim.Group("1.b*", lr_scale=0)])
    sparkdl.fit(model, (np.eye(3), np.arange(3)), optimizer=optimizer, progress=False)
    same = {key for key, x in model.state_dict().items() if np.array_equal(x, before[key])}
    assert same == {"0.bias", "1.bias"}


def test_groups_travel_as_json():
    optimizer = optim.AdamW(groups=GROUPS)
    assert config.from_config(json.loads(json.dumps(config.to_config(optimizer)))) == optimizer
    assert "groups" not in config.to_config(optim.AdamW())


MISTAKES = {
    "such as '0.weight', got '*.baias'": lambda: fitted(optim.SGD(groups=[optim.Group("*.baias")])),
    "got '1'; did you mean '1.*'?": lambda: fitted(optim.SGD(groups=[optim.Group("1")])),
    "groups: expected a list of optim.Group": lambda: optim.SGD(groups=["*.bias"]),
    "lr_scale: expected a number at least 0": lambda: optim.Group("*", lr_scale=-1),
    "Group has no argument 'lr'": lambda: config.from_config(
        {"name": "sgd", "groups": [{"pattern": "*", "lr": 1}]}
    ),
    "each under [[optimizer.groups]]": lambda: config.from_config({"name": "sgd", "groups": {}}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        MISTAKES[message]()
