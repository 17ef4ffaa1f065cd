from tests.language.case import F, Formula

HEADS = (2, 4, 3)


def attend(ops, *operands, **options):
    return F(ops).scaled_dot_product_attention(*operands, **options)


def matrix(ops, rows, columns):
    return ops.arange(rows * columns).view(rows, columns) / 4 - 1


def einsum(equation, *shapes):
    return Formula(lambda ops, *operands: ops.einsum(equation, *operands), *shapes, finite=True)


CASES = {
    "matmul": Formula(lambda ops, x, y: x @ y, (3, 4), (4, 5)),
    "matmul_broadcast": Formula(
        lambda ops, x, y: ops.matmul(x, y), (2, 1, 3, 4), (1, 3, 4, 5), finite=True
    ),
    "matmul_transposed": Formula(
        lambda ops, x, y: (x.mT @ y.mT, x @ x.mT), (2, 4, 3), (2, 5, 4), finite=True
    ),
    "matmul_constant": Formula(lambda ops, x: (x @ matrix(ops, 5, 2), matrix(ops, 2, 3) @ x)),
    "matmul_vector": Formula(lambda ops, x: (x @ ops.arange(5.0), ops.arange(3.0) @ x)),
    "matmul_reflected": Formula(lambda ops, x: x.__rmatmul__(matrix(ops, 2, 3))),
    "mm": Formula(lambda ops, x: x.mm(matrix(ops, 5, 2)), (5,)),
    "bmm": Formula(lambda ops, x, y: x.bmm(y), (3, 17), (17, 19), finite=True),
    "bmm_folded": Formula(
        lambda ops, x: ops.bmm(y := x.flatten(0, 1), y.mT).view(-1, 4, 3, 3), finite=True
    ),
    "outer": Formula(lambda ops, x: ops.outer(x, ops.arange(3)), ()),
    "linear": Formula(lambda ops, x: F(ops).linear(x, matrix(ops, 2, 5), ops.arange(2.0))),
    "linear_vector": Formula(lambda ops, x: F(ops).linear(x, ops.arange(5.0))),
    "einsum": einsum("bij,bjk->bik", (3, 4), (4, 5)),
    "einsum_heads": einsum("bqhd, bkhd -> bhqk", (3, 2, 4), (5, 2, 4)),
    "einsum_three": einsum("bi,bij,bj->b", (3,), (3, 4), (4,)),
    "einsum_outer": einsum("bi,bj->bji", (3,), (4,)),
    "einsum_sum": einsum("bijk->bkj", (2, 3, 4)),
    "einsum_trace": einsum("biij->bj", (3, 3, 2)),
    "einsum_dots": einsum("...ij,...kj", (2, 3, 4), (1, 5, 4)),
    "einsum_broadcast": einsum("bij,bij->bi", (3, 4), (3, 1)),
    "einsum_constant": Formula(
        lambda ops, x: ops.einsum("bhij,ik->bhkj", [x, matrix(ops, 3, 2)]), finite=True
    ),
    "attention": Formula(
        lambda ops, q, k, v: attend(ops, q, k, v), HEADS, (2, 5, 3), (2, 5, 6), finite=True
    ),
    "attention_causal": Formula(
        lambda ops, q, k: attend(ops, q, k, k, is_causal=True, scale=0.3),
        HEADS,
        (2, 5, 3),
        finite=True,
    ),
    "attention_mask": Formula(
        lambda ops, q, m: attend(ops, q, q, q, m > 0), HEADS, (1, 4, 4), finite=True
    ),
    "attention_bias": Formula(
        lambda ops, q, m: attend(ops, q, q, q, m.masked_fill(m < 0, -ops.inf)),
        HEADS,
        (2, 4, 4),
        finite=True,
    ),
    "attention_groups": Formula(
        lambda ops, q, k: attend(ops, q, k, k, enable_gqa=True), (4, 2, 3), HEADS, finite=True
    ),
    "dot": Formula(lambda ops, x: x * ops.dot(ops.arange(3), ops.arange(1, 4))),
    "addmm": Formula(
        lambda ops, x, y: ops.addmm(y, x, matrix(ops, 5, 2), beta=2, alpha=3), (5,), (2,)
    ),
    "baddbmm": Formula(
        lambda ops, x, y: (x.baddbmm(y, y.mT), x.baddbmm(y, y.mT, beta=0)),
        (3, 3),
        (3, 4),
        finite=True,
    ),
    "cdist": Formula(
        lambda ops, x, y: (ops.cdist(x, y), ops.cdist(x, y, 1)), (3, 2), (5, 2), finite=True
    ),
}
