"""Stands in for `sparkdl._kernels`, and has foreign.cpp run each call on another architecture."""

import ctypes

import numpy as np

from tests.kernels.harness import GUARD, extent

TYPES = ["float32", "float64", "int64", "int8"]


class Foreign:
    def __init__(self, process):
        self._process = process

    def instruction_sets(self):
        return ["baseline"]

    def Program(self, isa, dtype, threads):
        return _Program(self._process, dtype, threads)


class _Program:
    scratch_bytes = 1  # only says what to fill the real scratch with

    def __init__(self, process, dtype, threads):
        self._process, self._type, self._threads = process, TYPES.index(dtype), threads

    def add(self, kernel, /, **arguments):
        self._kernel = kernel
        self._arguments = {name: value for name, value in arguments.items() if value is not None}

    def run(self, scratch):
        self._send(self._kernel, self._type, scratch[0], self._threads, len(self._arguments))
        memories, names = [], {}
        for name, value in self._arguments.items():
            if id(value) in names:
                self._send(name, "same", names[id(value)])
            elif isinstance(value, np.ndarray):
                names[id(value)] = name
                memories.append(self._send_array(name, value))
            else:
                self._send(name, "numbers", np.size(value), *map(float, np.ravel(value)))
        self._process.stdin.flush()
        for memory in memories:
            assert self._process.stdout.readinto(memory) == len(memory), "the process ended"

    def _send_array(self, name, array):
        """The guard zones travel with it."""
        start, size = extent(array.shape, array.strides, array.itemsize)
        memory = (ctypes.c_char * (size + 2 * GUARD)).from_address(
            array.ctypes.data - start - GUARD
        )
        self._send(name, "array", TYPES.index(array.dtype.name), array.ndim)
        for length, stride in zip(array.shape, array.strides, strict=True):
            self._send(length, stride // array.itemsize)
        self._send(len(memory), start + GUARD)
        self._process.stdin.write(memory)
        return memory

    def _send(self, *words):
        self._process.stdin.write("".join(f"{word} " for word in words).encode())
