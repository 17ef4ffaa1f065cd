"""Fused expressions in plain NumPy, and random ones."""

import math

import numpy as np

from sparkdl import _kernels
from tests.kernels.case import between, pick, rounded

OPCODES = {name: opcode for opcode, name in enumerate(_kernels.instruction_names())}

erf, erfc = (np.vectorize(function, otypes=[float]) for function in (math.erf, math.erfc))

UNARY = {
    "neg": np.negative,
    "abs": np.abs,
    "sign": lambda a: 1.0 * (a > 0) - (a < 0),
    "floor": np.floor,
    "round": np.rint,
    "trunc": np.trunc,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "erf": erf,
    "tanh": np.tanh,
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "normal_cdf": lambda a: erfc(-a / math.sqrt(2)) / 2,
    "relu": lambda a: np.where(a < 0, 0, a),
    "relu6": lambda a: np.where(a < 0, 0, np.minimum(a, 6)),
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "remainder": np.remainder,
    "floor_divide": np.floor_divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "relu_gradient": lambda y, g: np.where(y <= 0, 0, g),
    "relu6_gradient": lambda y, g: np.where((y <= 0) | (y >= 6), 0, g),
}
TERNARY = {"where": lambda c, a, b: np.where(c != 0, a, b)}
INSTRUCTIONS = {
    name: (arity, function)
    for arity, table in enumerate([UNARY, BINARY, TERNARY], 1)
    for name, function in table.items()
}


def scramble(h):
    h = (h ^ (h >> 16)) * np.uint32(0x85EBCA6B)
    h = (h ^ (h >> 13)) * np.uint32(0xC2B2AE35)
    return h ^ (h >> 16)


def noise(key, stream, shape):
    inner, outer = scramble((key + stream).astype(np.uint32)), (key >> 32).astype(np.uint32)
    positions = np.arange(math.prod(shape), dtype=np.uint32)
    bits = scramble(scramble(positions ^ inner) + outer)
    return ((bits >> 8) / 2**24).reshape(shape)


def quarters(rng, *shape):
    return rng.integers(-12, 13, shape) / 4


class RandomExpression:
    """Every value is exact in float32, so that both types take the same side of each comparison."""

    NAMES = (
        *("neg", "abs", "sign", "floor", "round", "relu", "maximum", "minimum", "eq", "lt"),
        *("relu_gradient", "remainder", *["add", "sub", "mul", "where"] * 4),
    )

    def __init__(self, rng, shape, inputs):
        constants = list(quarters(rng, between(rng, not inputs, 3)))
        streams = [between(rng, 0, 2**40) for _ in range(pick(rng, 0, 0, 1, 2))]
        key = rng.integers(-(2**63), 2**63, 1)
        self.values = [*inputs, *(np.full(shape, value) for value in constants)]
        self.values += [noise(key, stream, shape) for stream in streams]
        self._code = []
        for _ in range(pick(rng, 0, 1, 2, 5, 12, 40)):
            self._try_instruction(rng)
        self.arguments = {f"in{i}": array for i, array in enumerate(inputs)} | {
            "constants": constants or None,
            "streams": streams or None,
            "key": key if streams else None,
            "code": self._code or None,
        }

    def slot(self, rng):
        count = len(self.values)
        return between(rng, pick(rng, 0, max(count - 3, 0)), count - 1)

    def _try_instruction(self, rng):
        name = pick(rng, *self.NAMES)
        arity, function = INSTRUCTIONS[name]
        slots = [self.slot(rng) for _ in range(arity)]
        with np.errstate(all="ignore"):
            value = np.asarray(function(*(self.values[slot] for slot in slots)), np.float64)
        if np.abs(value).max() < 1000 and np.array_equal(value, rounded(value)):
            self._code += [OPCODES[name], *slots, *[0] * (3 - arity)]
            self.values.append(value)
