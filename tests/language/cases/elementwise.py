import numpy as np

from tests.language.case import ROW, Formula
from tests.nn.case import between

POSITIVE = between(ROW, 0.5, 3)

CASES = {
    "neg": Formula(lambda ops, x: (-x, x.neg(), +x)),
    "abs": Formula(lambda ops, x: (abs(x), x.abs())),
    "sign": Formula(lambda ops, x: x.sign()),
    "sqrt": Formula(lambda ops, x: x.sqrt()),
    "rsqrt": Formula(lambda ops, x: x.rsqrt()),
    "square": Formula(lambda ops, x: x.square()),
    "reciprocal": Formula(lambda ops, x: x.reciprocal()),
    "exp": Formula(lambda ops, x: x.exp()),
    "expm1": Formula(lambda ops, x: x.expm1()),
    "log": Formula(lambda ops, x: x.log()),
    "log1p": Formula(lambda ops, x: x.log1p()),
    "sin": Formula(lambda ops, x: (x.sin(), (x * 1024).sin() / 1024)),
    "cos": Formula(lambda ops, x: (x.cos(), (x * 1024).cos() / 1024)),
    "erf": Formula(lambda ops, x: x.erf()),
    "tanh": Formula(lambda ops, x: (x.tanh(), (x * 64).tanh() / 64)),
    "sigmoid": Formula(lambda ops, x: (x.sigmoid(), (x * 64).sigmoid() / 64)),
    "relu": Formula(lambda ops, x: x.relu()),
    "floor": Formula(lambda ops, x: x.floor()),
    "ceil": Formula(lambda ops, x: x.ceil()),
    "round": Formula(lambda ops, x: x.round()),
    "trunc": Formula(lambda ops, x: x.trunc()),
    "add": Formula(lambda ops, x, y: (x + y, ops.add(x, y))),
    "add_number": Formula(lambda ops, x: (x + 2, 2 + x, x + 0.5, x + True)),
    "sub": Formula(lambda ops, x, y: (x - y, ops.sub(x, y))),
    "sub_number": Formula(lambda ops, x: (x - 2, 2 - x, 0.5 - x)),
    "mul": Formula(lambda ops, x, y: (x * y, ops.mul(x, 3))),
    "mul_number": Formula(
        lambda ops, x: (x * 2, 0.3 * x, x * 1, 1.0 * x, x * 0, x * np.float32(3))
    ),
    "div": Formula(lambda ops, x, y: (x / y, ops.div(x, 4))),
    "div_number": Formula(lambda ops, x: (x / 3, 3 / x, x / 1, x / 0)),
    "div_floor": Formula(lambda ops, x, y: x.div(y, rounding_mode="floor")),
    "div_trunc": Formula(lambda ops, x, y: x.div(y, rounding_mode="trunc")),
    "div_trunc_number": Formula(lambda ops, x: x.div(-2, rounding_mode="trunc")),
    "floor_divide": Formula(
        lambda ops, x, y: (x.detach() // y.detach(), ops.floor_divide(x, y).detach())
    ),
    "floor_divide_number": Formula(lambda ops, x: ((x // -2).detach(), (x // 0.75).detach())),
    "floor_divide_of_number": Formula(lambda ops, x: 7 // x.long(), between(ROW, -5, -1)),
    "remainder": Formula(lambda ops, x, y: (x % y, ops.remainder(x, 2))),
    "remainder_number": Formula(lambda ops, x: (x % 3, x % -3, x % 0.75)),
    "remainder_of_number": Formula(lambda ops, x: 7 % x.long(), between(ROW, -5, -1)),
    "pow": Formula(lambda ops, x, y: x**y),
    "pow_positive": Formula(lambda ops, x, y: ops.pow(x, y), POSITIVE, ROW),
    "pow_of_number": Formula(lambda ops, x: (2.0**x, 0.0**x, 1**x)),
    **{
        f"pow_{p}": Formula(lambda ops, x, *, p=p: x**p)
        for p in (0, 1, 2, 3, 4, 2.0, 0.5, -1.0, -2.0)
    },
    **{f"pow_{p}": Formula(lambda ops, x, *, p=p: x**p, loose=True) for p in (-0.5, 1.5)},
    "maximum": Formula(lambda ops, x, y: ops.maximum(x, y)),
    "minimum": Formula(lambda ops, x, y: ops.minimum(x, y)),
    "broadcast": Formula(lambda ops, x, y: x * y + y, (4, 1, 5), (1, 3, 1)),
    "constant": Formula(lambda ops, x: x * ops.tensor([1, 2, 3, 4, 5]) + ops.tensor([[0.5]])),
    "large_integers": Formula(lambda ops, x: (x.long() + 2**60) * 3 % 1000003, finite=True),
    "alpha": Formula(lambda ops, x, y: ops.add(x, y, alpha=2) * x.sub(y, alpha=3), finite=True),
    "fmod": Formula(lambda ops, x, y: x.fmod(y.masked_fill(y == 0, 3)), loose=True),
    "fmod_number": Formula(lambda ops, x: (x.fmod(3), x.fmod(-2))),
}
