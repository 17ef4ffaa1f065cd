"""A saved model with any value changed is refused with a ValueError, or it works."""

import contextlib
import copy
import hashlib
import json
import random

import numpy as np
import pytest

from sparkdl.model import from_state, saving
from tests.nn.cases import CASES
from tests.nn.comparison import backward, listed

ODD = [None, True, False, 0, 1, -1, 2, 3, 7, -7, 2**31, 2**64, 0.5, -1e308, float("nan"), "", "os"]
ODD += [[], [0], [1, 1], [2, 3, 1], [None], {}]


def places(value):
    """Every (container, key) in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutate(description, r):
    everywhere = list(places(description))
    container, key = r.choice(everywhere)
    alike = [each[k] for each, k in everywhere if type(each[k]) is type(container[key])]
    odd = [each for each in ODD if type(each) is type(container[key])]
    if r.random() < 0.1:
        del container[key]
    else:
        container[key] = copy.deepcopy(r.choice(r.choice([ODD, odd or ODD, alike, alike])))


def use(model):
    inputs = [np.ones((2, *each.shape)) for each in model._state.graph.inputs]
    model.predict(*inputs)
    backward(model, listed(model.forward(*inputs)))
    model.gradients(regularized=True)
    model.summary()
    model.reset()


def survivors(name, attempts, version):
    state = CASES[name].model()._state
    manifest, arrays = saving.serialise(state)
    manifest = saving.identity(state) if version == 1 else manifest
    count = 0
    for seed in range(attempts):
        header, r = json.loads(manifest), random.Random(f"{name} {seed}")
        for _ in range(r.choice([1, 1, 2])):
            mutate(header["model"]["graph"], r)
        try:
            model = from_state(saving.deserialise(json.dumps(header).encode(), arrays))
        except ValueError:
            continue
        count += 1
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            use(model)
    return count


@pytest.mark.parametrize("attempts", [20, pytest.param(400, marks=pytest.mark.full)])
@pytest.mark.parametrize("version", [1, 2])
def test_changed_graphs(attempts, version):
    assert 0.05 < np.mean([survivors(name, attempts, version) for name in CASES]) / attempts < 0.6


def test_changed_arrays_with_a_matching_checksum():
    manifest, arrays = saving.serialise(CASES["normalization0"].model()._state)
    r, refused = random.Random(0), 0
    for _ in range(300):
        start = r.randrange(8 + arrays.index(b"}}"))
        changed = arrays[:start] + r.choice([b"", b"9", b"I", r.randbytes(1)]) + arrays[start + 1 :]
        header = json.loads(manifest) | {"sha256": hashlib.sha256(changed).hexdigest()}
        try:
            saving.deserialise(json.dumps(header).encode(), changed)
        except ValueError:
            refused += 1
    assert refused > 250
