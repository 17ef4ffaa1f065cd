# cython: language_level=3
"""Binds the C++ kernels to NumPy arrays, and runs lists of them without the GIL."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libcpp.map cimport map
from libcpp.string cimport string
from libcpp.vector cimport vector

import numpy as np


cdef extern from "runtime/kernel.h" namespace "sparkdl":
    const int max_rank

    cdef enum class Type(int):
        float32, float64, int64, int8

    cdef struct Array:
        void* data
        Type type
        bint writable
        int rank
        Py_ssize_t shape[8]
        Py_ssize_t strides[8]

    cdef cppclass Kernel:
        pass

    bint _has_bf16 "sparkdl::has_bf16"()


cdef extern from "runtime/binding.h" namespace "sparkdl":
    cdef cppclass NamedArguments:
        map[string, Array] arrays
        map[string, vector[double]] numbers
        Py_ssize_t thread_count

    vector[string] _instruction_sets "sparkdl::instruction_sets"() except +
    vector[string] _kernel_names "sparkdl::kernel_names"() except +
    vector[string] _instruction_names "sparkdl::instruction_names"() except +
    Kernel* bind(const string&, const string&, Type, const NamedArguments&) except +


cdef extern from "runtime/program.h" namespace "sparkdl":
    cdef cppclass Sequence "sparkdl::Program":
        void append(const Kernel*) except +
        Py_ssize_t scratch_bytes(Py_ssize_t)
        void run(void*, Py_ssize_t) except + nogil


def instruction_sets():
    """The instruction sets that this build holds and this CPU runs, best first."""
    return [name.decode() for name in _instruction_sets()]


def has_bf16():
    """Whether the set "avx512" has instructions for bfloat16 on this CPU."""
    return _has_bf16()


def kernel_names():
    return [name.decode() for name in _kernel_names()]


def instruction_names():
    """The instructions of a fused expression, in the order of their opcodes."""
    return [name.decode() for name in _instruction_names()]


cdef Type _type_of(dtype) except *:
    if dtype == np.float32:
        return Type.float32
    if dtype == np.float64:
        return Type.float64
    if dtype == np.int64:
        return Type.int64
    if dtype == np.int8:
        return Type.int8
    raise ValueError(f"expected float32, float64, int64 or int8, got {dtype}")


cdef Array _describe(str name, array) except *:
    cdef Array described
    cdef Py_buffer buffer
    if array.ndim > max_rank or not array.flags.aligned:
        raise ValueError(f"{name} must be aligned and have at most {max_rank} axes")
    described.type = _type_of(array.dtype)
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    described.data = buffer.buf
    described.writable = not buffer.readonly
    described.rank = buffer.ndim
    for axis in range(buffer.ndim):
        described.shape[axis] = buffer.shape[axis]
        described.strides[axis] = buffer.strides[axis] // buffer.itemsize
    PyBuffer_Release(&buffer)
    return described


cdef class Program:
    """Kernel calls that are bound once, with every size checked, and then run many times."""

    cdef Sequence sequence
    cdef vector[Kernel*] kernels
    cdef list arrays
    cdef bytes instruction_set
    cdef Type type
    cdef Py_ssize_t threads

    def __cinit__(self, str instruction_set, dtype, Py_ssize_t threads):
        if not 1 <= threads <= 4096:
            raise ValueError(f"threads: expected 1 to 4096, got {threads}")
        self.arrays = []
        self.instruction_set = instruction_set.encode()
        self.type = _type_of(np.dtype(dtype))
        self.threads = threads

    def __dealloc__(self):
        cdef Kernel* kernel
        for kernel in self.kernels:
            del kernel

    def add(self, str kernel, /, **arguments):
        """Append a call. Each argument is an array, a number, a sequence of numbers or None."""
        cdef NamedArguments named
        cdef vector[double] numbers
        named.thread_count = self.threads
        try:
            for name, value in arguments.items():
                if isinstance(value, np.ndarray):
                    named.arrays[name.encode()] = _describe(name, value)
                    self.arrays.append(value)
                elif value is not None:
                    numbers = value if isinstance(value, (tuple, list)) else (value,)
                    named.numbers[name.encode()] = numbers
            self.kernels.push_back(bind(self.instruction_set, kernel.encode(), self.type, named))
        except ValueError as error:
            raise ValueError(f"kernel {kernel}: {error}") from None
        self.sequence.append(self.kernels.back())

    @property
    def scratch_bytes(self):
        return self.sequence.scratch_bytes(self.threads)

    def run(self, unsigned char[::1] scratch not None):
        if scratch.shape[0] < self.scratch_bytes:
            raise ValueError(f"scratch: expected {self.scratch_bytes} bytes, got {len(scratch)}")
        cdef void* start = &scratch[0]
        with nogil:
            self.sequence.run(start, self.threads)
