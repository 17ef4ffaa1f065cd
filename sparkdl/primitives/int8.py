"""The product of a quantized model, and the form in which it holds its weights."""

from dataclasses import dataclass

import numpy as np

from sparkdl.graph import Array, Emitter, Ending, Primitive, Shape, Type, View

DEEPEST = 2**16  # past which an int32 sum could overflow
LARGEST_PAIR = 128  # of the sum of two neighbours along the depth: see kernels/vector/int8_tile.h
SCORES_ONLY = "a quantized model only scores: train the float model, and then quantize it again"
NO_EXPORT = "expected a float model, got a quantized one: export the original"

_GROUP, _QUAD = 16, 4


def packed_shape(depth: int, columns: int) -> Shape:
    return -(-columns // _GROUP), -(-depth // _QUAD), _GROUP, _QUAD


def packed(matrix: Array) -> Array:
    """Integers of (depth, columns), as the kernel reads them on every instruction set."""
    depth, columns = matrix.shape
    whole = np.pad(matrix.astype(np.int8), ((0, -depth % _QUAD), (0, -columns % _GROUP)))
    blocks = whole.reshape(len(whole) // _QUAD, _QUAD, -1, _GROUP)
    return np.ascontiguousarray(blocks.transpose(2, 0, 3, 1))


def checked_weights(array: Array) -> Array:
    """Packed weights that come from outside."""
    if array.dtype != np.int8:
        raise ValueError(f"expected int8, got {array.dtype}")
    if np.abs(array.reshape(-1, 2).sum(1, np.int16)).max() > LARGEST_PAIR:
        raise ValueError("expected weights that sparkdl.quantize made: these could overflow")
    return array


@dataclass(frozen=True)
class Int8MatMul(Primitive, name="int8_matmul"):
    """(rounded((a - centres) * factors) @ b) * scales + bias, where each row of `a` is rounded to
    8 bits by itself. `b` is packed, and `totals` are the sums of its columns."""

    takes_epilogue = any_dtype = True

    def infer(self, a: Type, b: Type, *vectors: Type) -> Type:
        depth, columns = vectors[0].size, vectors[-1].size
        if a.rank < 2 or a.shape[-1] != depth:
            raise ValueError(f"expected {depth} input features, got shape {a.shape}")
        wanted = [("float", a.shape), ("int8", packed_shape(depth, columns))]
        wanted += [("float", (size,)) for size in (depth, depth, columns, columns, columns)]
        if (given := [(x.dtype, x.shape) for x in (a, b, *vectors)]) != wanted:
            raise ValueError(f"expected operands of {wanted}, got {given}")
        return Type("float", (*a.shape[:-1], columns))

    def flops(self, result: Type, *operands: Type) -> int:
        return int(2 * result.size * operands[0].shape[-1])

    def lower(self, emit: Emitter, a: View, *held: View) -> View:
        y = emit.result()
        out = y.reshape(-1, y.shape[-1])
        a = emit.reshaped(a, (out.shape[0], a.shape[-1]))
        a = a if a.strides[1] == 1 else emit.dense(a)
        names = "b", "centres", "factors", "scales", "totals", "bias"
        arrays = dict(zip(names, map(emit.dense, held), strict=True))
        emit.call("int8_matmul", Ending("out", programs=True), a=a, out=out, **arrays)
        return y
