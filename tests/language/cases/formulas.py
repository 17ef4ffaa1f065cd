from tests.language.case import ROW, Formula
from tests.nn.case import between

UNIT = between(ROW, -0.99, 0.99)

CASES = {
    "log2": Formula(lambda ops, x: x.log2()),
    "log10": Formula(lambda ops, x: x.log10()),
    "exp2": Formula(lambda ops, x: x.exp2()),
    "logit": Formula(lambda ops, x: x.abs().logit(), UNIT),
    "logit_eps": Formula(lambda ops, x: x.logit(0.125)),
    "logaddexp": Formula(lambda ops, x, y: ops.logaddexp(x * 32, y * 32) / 32, loose=True),
    "xlogy": Formula(lambda ops, x, y: ops.xlogy(x.detach(), y.detach())),
    "xlogy_positive": Formula(lambda ops, x, y: ops.xlogy(x, y), ROW, between(ROW, 0.1, 2)),
    "tan": Formula(lambda ops, x: x.tan()),
    "sinh": Formula(lambda ops, x: x.sinh()),
    "cosh": Formula(lambda ops, x: x.cosh()),
    "atanh": Formula(lambda ops, x: x.atanh(), UNIT),
    "atan": Formula(lambda ops, x: x.atan()),
    "atan_far": Formula(lambda ops, x: ((x / 2**40).atan() * 2**40, (x * 2.0**70).atan()), UNIT),
    "atan2": Formula(lambda ops, x, y: ops.atan2(x, y), loose=True),
    "asin": Formula(lambda ops, x: x.asin()),
    "acos": Formula(lambda ops, x: x.acos()),
    "frac": Formula(lambda ops, x: x.frac()),
    "lerp": Formula(lambda ops, x, y, w: (x.lerp(y, w), ops.lerp(x, y, 0.25)), finite=True),
    "addcmul": Formula(lambda ops, x, y, z: x.addcmul(y, z, value=2)),
    "addcdiv": Formula(lambda ops, x, y, z: x.addcdiv(y, z, value=2)),
}
