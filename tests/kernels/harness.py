"""Runs a `Call` between guard zones, and checks that it writes only where it should."""

import ctypes

import numpy as np
from numpy.lib.stride_tricks import as_strided

# AddressSanitizer keeps its own guard zones, which also see reads. Ours would hide them.
GUARD = 0 if hasattr(ctypes.CDLL(None), "__asan_init") else 256
GARBAGE = 0xFF  # as a float of either size, a NaN


def extent(shape, strides, itemsize):
    """Where an array's first element lies among the bytes that it spans, and how many they are."""
    reaches = [stride * (n - 1) for stride, n in zip(strides, shape, strict=True)]
    return -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + itemsize


class Guarded:
    """A copy of an array with the same strides, and garbage around and between its elements."""

    def __init__(self, array, dtype):
        size = np.dtype(dtype).itemsize
        strides = [stride // array.itemsize * size for stride in array.strides]
        start, length = extent(array.shape, strides, size)
        self.memory = np.full(length + 2 * GUARD, GARBAGE, np.uint8)
        self.view = as_strided(self.memory[GUARD + start :].view(dtype), array.shape, strides)
        self.view[...] = array


def place(call, dtype):
    """The call's arguments as the kernel takes them, and the memory under each array."""
    blanks = {name: np.full(np.shape(value), np.nan) for name, value in call.expected.items()}
    arguments, memory, copies = blanks | call.arguments, {}, {}
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            converts = value.dtype.kind == "f" and name not in call.float64
            if id(value) not in copies:
                copies[id(value)] = value, Guarded(value, dtype if converts else value.dtype)
            _, guarded = copies[id(value)]
            arguments[name], memory[name] = guarded.view, guarded.memory
    return arguments, memory


def run(machine, kernel, call, isa, dtype, threads):
    """What the kernel writes, by name. It is run twice, and must give the same bits."""
    arguments, memory = place(call, dtype)
    before = {name: block.copy() for name, block in memory.items()}
    initial = {name: arguments[name].copy() for name in call.expected}
    program = machine.Program(isa, dtype, threads)
    program.add(kernel, **arguments)

    results = []
    for garbage in (GARBAGE, 0x41):
        scratch = np.full(program.scratch_bytes + 2 * GUARD, garbage, np.uint8)
        inside = slice(GUARD, GUARD + program.scratch_bytes)
        program.run(scratch[inside])
        assert (scratch[:GUARD] == garbage).all(), "wrote before its scratch"
        assert (scratch[inside.stop :] == garbage).all(), "wrote past its scratch"
        results.append({name: arguments[name].copy() for name in call.expected})
        for name, values in initial.items():
            arguments[name][...] = values
        for name, block in memory.items():
            assert np.array_equal(block, before[name]), f"wrote into or around {name}"

    first, second = results
    for name in first:
        assert first[name].tobytes() == second[name].tobytes(), f"{name} differs between runs"
    return first
