"""The update in slices has the bits of the whole one, and changes nothing until it is finished."""

from dataclasses import replace

import numpy as np
import pytest

from sparkdl import optim
from sparkdl.optim.slices import SlicedUpdate
from tests.optim.buffers import DENSE, Buffers
from tests.optim.test_update import IN_PYTORCH, LAYERWISE, TABLE, name_of

PENALISED = (replace(DENSE[0], l1=0.1, l2=0.2), replace(DENSE[1], scale=3.0), DENSE[2])
SLICES = [slice(4000, 4816), slice(1008, 4000), slice(0, 1008)]


def everything(buffers):
    return [each.tobytes() for each in (buffers.flat, *buffers.updater.state().values())]


def advance(buffers, update, step, gradients):
    for name, gradient in gradients.items():
        if name != TABLE.name:
            buffers.views(buffers.flat_gradient)[name][:] = gradient
    update.expect(step, 0.05, 2.0)
    update.begin(8.0)
    for index in range(len(SLICES)):
        update.advance(index)


@pytest.mark.parametrize("optimizer", IN_PYTORCH, ids=name_of)
@pytest.mark.parametrize(("dense", "clip_value"), [(DENSE, None), (PENALISED, 0.5)])
def test_it_has_the_bits_of_the_whole_update(optimizer, dense, clip_value, isa):
    options = {"parameters": (*dense, TABLE), "dtype": "float32", "clip_value": clip_value}
    whole, sliced = Buffers(optimizer, **options), Buffers(optimizer, **options)
    update = SlicedUpdate(sliced.updater, SLICES)
    for step in range(1, 6):
        advance(sliced, update, step, sliced.gradients(step + 100))  # a round that fails
        advance(sliced, update, step, gradients := sliced.gradients(step))
        assert everything(sliced) == everything(whole)
        assert update.finish({TABLE.name: gradients[TABLE.name]})
        assert whole.apply(step, 0.05)
    assert everything(sliced) == everything(whole)


@pytest.mark.parametrize("clip_value", [None, 1.0])
def test_a_step_that_is_not_finite_changes_nothing(clip_value):
    buffers = Buffers(optim.Adam(), dtype="float32", clip_value=clip_value)
    update, before = SlicedUpdate(buffers.updater, SLICES), everything(buffers)
    gradients = buffers.gradients(1) | {"bias": np.inf}
    advance(buffers, update, 1, gradients)
    assert not update.finish({})
    assert everything(buffers) == before


def test_norms_rule_slices_out():
    assert not Buffers(optim.SGD(), clip_norm=1).updater.elementwise
    assert not any(Buffers(each).updater.elementwise for each in LAYERWISE)
