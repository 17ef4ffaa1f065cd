from tests.language.case import ROW, Formula

CASES = {
    "eq": Formula(lambda ops, x, y: (x == y, x.eq(y), x == 1, x == 0.5)),
    "ne": Formula(lambda ops, x, y: (x != y, x.ne(y), x != 0)),
    "lt": Formula(lambda ops, x, y: (x < y, x.lt(y), x < 0.5)),
    "le": Formula(lambda ops, x, y: (x <= y, x.le(y), x <= 1)),
    "gt": Formula(lambda ops, x, y: (x > y, x.gt(y), x > -0.5)),
    "ge": Formula(lambda ops, x, y: (x >= y, x.ge(y), x >= 1)),
    "logical_and": Formula(lambda ops, x, y: x.logical_and(y)),
    "logical_or": Formula(lambda ops, x, y: x.logical_or(y)),
    "logical_xor": Formula(lambda ops, x, y: x.logical_xor(y)),
    "logical_not": Formula(lambda ops, x: x.logical_not()),
    "and": Formula(lambda ops, x, y: ((x > 0) & (y > 0), True & (x > 0))),
    "or": Formula(lambda ops, x, y: ((x > 0) | (y > 0), False | (x > 0))),
    "xor": Formula(lambda ops, x, y: ((x > 0) ^ (y > 0), True ^ (x > 0))),
    "invert": Formula(lambda ops, x: ~(x > 0)),
    "bits": Formula(
        lambda ops, x, y: (x.long() & 6, x.long() | y.long(), x.long() ^ (y > 0), ~x.long()),
        finite=True,
    ),
    "isnan": Formula(lambda ops, x: x.isnan()),
    "isinf": Formula(lambda ops, x: x.isinf()),
    "isfinite": Formula(lambda ops, x: x.isfinite()),
    "where": Formula(lambda ops, x, y: (ops.where(x > y, x, y), x.where(y > 0, y))),
    "where_number": Formula(
        lambda ops, x: (ops.where(x > 0, x, 2), ops.where(x > 0, 0.5, x), ops.where(x > 0, 1, 0))
    ),
    "where_broadcast": Formula(
        lambda ops, x, y, z: ops.where(z > 0, x, y), (4, 1, 1), (1, 3, 1), (1, 1, 5)
    ),
    "masked_fill": Formula(lambda ops, x, y: x.masked_fill(y > 0, 2.5), ROW, (1, 3, 5)),
    "masked_fill_infinity": Formula(lambda ops, x: x.masked_fill(x < 0, -ops.inf)),
    "clamp": Formula(lambda ops, x: (x.clamp(-1, 2), x.clamp(min=0), x.clamp(max=0.5))),
    "clamp_crossed": Formula(lambda ops, x: (x.clamp(1, 1), x.clamp(2, -1))),
    "clamp_tensors": Formula(
        lambda ops, x, y, z: (x.clamp(y, z), x.clamp(min=y), x.clamp(max=y)), loose=True
    ),
    "clip": Formula(lambda ops, x: ops.clip(x, -0.5, 0.5)),
    "clamp_min": Formula(lambda ops, x: x.clamp_min(1)),
    "clamp_max": Formula(lambda ops, x: x.clamp_max(1)),
    "nan_to_num": Formula(lambda ops, x: (x.nan_to_num(), x.nan_to_num(1.0, 2.0, -3.0))),
}
