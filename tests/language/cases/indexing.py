from tests.language.case import ROW, F, Formula
from tests.nn.case import ids

CASES = {
    "slices": Formula(
        lambda ops, x: (
            x[:, 1],
            x[..., -1],
            x[:, 1:3, None, ::2],
            x[:, -3:, ..., 1::9],
            x[: x.size(0)],
        )
    ),
    "by_list": Formula(lambda ops, x: (x[:, [3, 0, 0, -1]], x[..., ops.tensor([[1, 2], [2, 4]])])),
    "by_lists": Formula(lambda ops, x: (x[:, [0, 3], [1, -1]], x[:, :, [[0], [2]], [1, 1, 4]])),
    "by_lists_apart": Formula(lambda ops, x: x[:, [0, 3], :, [1, -1]].transpose(0, 1)),
    "by_integer_and_list": Formula(lambda ops, x: (x[:, 1, [0, 2]], x[:, 1, :, [0, 2]])),
    "by_row": Formula(lambda ops, x, i: x[ops.arange(x.size(0)), i], ROW, ids((), 4, -4)),
    "by_row_several": Formula(
        lambda ops, x, i: x[ops.arange(x.size(0))[:, None], i, i - 1], ROW, ids((2,), 3)
    ),
    "of_table": Formula(lambda ops, i: ops.linspace(0, 1, 12).view(6, 2)[i * 2 + 1], ids((4,), 3)),
    "index_select": Formula(lambda ops, x: x.index_select(2, ops.tensor([2, 0, 2, 2]))),
    "gather": Formula(lambda ops, x, i: x.gather(2, i), ROW, ids((4, 6, 5), 3)),
    "gather_part": Formula(lambda ops, x, i: ops.gather(x, -1, i), ROW, ids((2, 1, 1), 5)),
    "one_hot": Formula(lambda ops, i: F(ops).one_hot(i, 4), ids((3,), 4)),
    "unfold": Formula(lambda ops, x: (x.unfold(1, 2, 1), x.unfold(-1, 2, 2))),
    "tril": Formula(lambda ops, x: (x.tril(), x.tril(-1), x.tril(2))),
    "triu": Formula(lambda ops, x: (x.triu(), x.triu(diagonal=1))),
    "diagonal": Formula(lambda ops, x: x.diagonal(dim1=1, dim2=3), (4, 3, 4)),
    "diagonal_offset": Formula(lambda ops, x: tuple(x.diagonal(n, 2, 3) for n in (-1, 0, 1, 3))),
    "diag_embed": Formula(lambda ops, x: x.diag_embed()),
    "diag": Formula(lambda ops, x: (x[..., :3] * ops.diag(ops.arange(3)), x * ops.eye(5).diag())),
    "take_along_dim": Formula(
        lambda ops, x, i: x.take_along_dim(i, 2), (4, 3, 1), ids((1, 2, 5), 3)
    ),
    "scatter": Formula(
        lambda ops, x, y, i: x.scatter(1, ops.cat([i, i + 2], 1), y),
        ROW,
        (2, 3, 5),
        ids((1, 3, 5), 2),
    ),
    "scatter_number": Formula(lambda ops, x, i: x.scatter(-1, i, value=1), ROW, ids((4, 3, 2), 5)),
    "scatter_add": Formula(lambda ops, x, y, i: x.scatter_add(2, i, y), ROW, ROW, ids(ROW, 3)),
    "bucketize": Formula(
        lambda ops, x: tuple(
            ops.bucketize(x, ops.tensor([-1, 0, 2.0]), right=r) for r in (False, True)
        )
    ),
}
