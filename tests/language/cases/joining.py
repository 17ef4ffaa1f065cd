from tests.language.case import ROW, F, Formula

CASES = {
    "cat": Formula(lambda ops, x, y: ops.cat([x, y, x], 1), ROW, (2, 3, 5)),
    "concat": Formula(
        lambda ops, x, y: (ops.concat((x, y), dim=-1), ops.cat([x], 2)), ROW, (4, 3, 1)
    ),
    "stack": Formula(
        lambda ops, x, y: (ops.stack([x, y], 2), ops.stack([x, y], -1), ops.stack([x, y])[1])
    ),
    "split": Formula(lambda ops, x: (*x.split(2, -1), *x.split([1, 3], dim=1))),
    "chunk": Formula(lambda ops, x: (*x.chunk(3, dim=-1), *x.chunk(3, 1))),
    "unbind": Formula(lambda ops, x: x.unbind(2)),
    "roll": Formula(lambda ops, x: (x.roll(1, 1), x.roll((-2, 7), (2, 3)), x.roll(4, 1))),
    "pad": Formula(
        lambda ops, x: (F(ops).pad(x, (1, 2)), F(ops).pad(x, (0, 1, 2, 0, -1, 1), value=2.5))
    ),
    "pad_reflect": Formula(
        lambda ops, x: (
            F(ops).pad(x, (4, 1, 0, 2), "reflect"),
            F(ops).pad(x, (2, -1, 1, 1), "reflect"),
        )
    ),
    "pad_replicate": Formula(
        lambda ops, x: (
            F(ops).pad(x, (6, 1, 0, 2), "replicate"),
            F(ops).pad(x, (2, -1, 1, 1), "replicate"),
        )
    ),
    "pad_circular": Formula(
        lambda ops, x: (
            F(ops).pad(x, (5, 1, 0, 2), "circular"),
            F(ops).pad(x, (2, -1, 1, 1), "circular"),
        )
    ),
    "concatenate": Formula(lambda ops, x, y: (ops.concatenate([x, y], axis=2), ops.hstack([x, y]))),
    "diff": Formula(lambda ops, x: (x.diff(), x.diff(2, dim=1))),
}
