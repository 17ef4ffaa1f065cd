import numpy as np

from tests.kernels.case import Call, between, case, coin, normal, pick, scattered, width
from tests.kernels.cases.convolution import finish
from tests.kernels.cases.copy import collapsed, operand
from tests.kernels.cases.fused import output, overwritable
from tests.kernels.expressions import RandomExpression, quarters


def as_linear_has_it(rng, matrices):
    return pick(rng, matrices, matrices.swapaxes(-1, -2).copy().swapaxes(-1, -2))


def one_matrix(rng):
    sizes = [width(rng) for _ in range(3)]
    sizes[pick(rng, 0, 1, 2)] = pick(rng, 5, 130, 300, 530)
    return (), sizes


def batch(rng):
    leading = tuple(between(rng, 1, 3) for _ in range(pick(rng, 1, 1, 2, 2, 3, 6)))
    return leading, [pick(rng, 1, width(rng), width(rng)) for _ in range(3)]


def thin(rng):
    sides = rng.permutation([1, pick(rng, 1, width(rng), 530)])
    return pick(rng, (), (2,)), [sides[0], pick(rng, 3, 16, 70, 1100), sides[1]]


def deep(rng):
    sides = [pick(rng, 1, 3, 17) for _ in range(2)]
    leading = pick(rng, (), (), (17,)) if max(sides) < 17 else ()
    return leading, [sides[0], pick(rng, 4100, 9000), sides[1]]


def factors(rng, sizes, layout, values):
    """Either may be shared along some axes of the batch."""
    leading, (rows, depth, columns) = sizes(rng)
    for shape in (rows, depth), (depth, columns):
        matrices = values(rng, *pick(rng, leading, collapsed(rng, leading)), *shape)
        yield np.broadcast_to(layout(rng, matrices), (*leading, *shape))


def with_contiguous_rows(rng, shape):
    """Gives a function that lays out arrays alike, perhaps with gaps and the axes in any order."""
    order = [*pick(rng, range(len(shape) - 1), rng.permutation(len(shape) - 1)), len(shape) - 1]
    gap, step = pick(rng, 0, 0, 3), pick(rng, 1, 1, -1)

    def lay_out(values):
        base = np.empty([shape[axis] for axis in order[:-1]] + [shape[-1] + gap])
        view = base[::step, ..., : shape[-1]].transpose(np.argsort(order))
        view[...] = values
        return view

    return lay_out


@case("matmul", sizes=one_matrix, layout=scattered)
@case("matmul", sizes=one_matrix, layout=as_linear_has_it)
@case("matmul", sizes=batch, layout=scattered)
@case("matmul", sizes=batch, layout=as_linear_has_it)
@case("matmul", sizes=thin, layout=as_linear_has_it)
@case("matmul", sizes=deep, layout=as_linear_has_it)
def matmul(rng, sizes, layout):
    a, b = factors(rng, sizes, layout, normal)
    sums = a @ b
    epilogue, out = finish(rng, sums, "out", with_contiguous_rows(rng, sums.shape))
    return Call({"a": a, "b": b} | epilogue, {"out": out})


@case("matmul")
def with_expression(rng):
    sizes = pick(rng, one_matrix, one_matrix, batch, thin, deep)
    a, b = factors(rng, sizes, as_linear_has_it, quarters)
    bias = quarters(rng, b.shape[-1])
    return followed_by_expression(rng, {"a": a, "b": b, "bias": bias}, a @ b + bias)


def followed_by_expression(rng, operands, product):
    """The call of a kernel that makes `product` of `operands`, and then runs a random program."""
    out = with_contiguous_rows(rng, product.shape)(np.nan)
    others = [operand(rng, out.shape, quarters) for _ in range(between(rng, 0, 3))]
    formula, spare = RandomExpression(rng, out.shape, [product, *others]), overwritable(others)
    outputs = {f"out{i}": output(rng, out.shape, spare) for i in range(between(rng, 1, 3))}
    results = [formula.slot(rng) for _ in outputs]
    expected = {name: formula.values[slot] for name, slot in zip(outputs, results, strict=True)}
    if coin(rng):
        outputs["out0"] = out
    expected["out"] = expected["out0"] if outputs["out0"] is out else product
    arguments = operands | {"out": out, "in0": out, "results": results}
    return Call(formula.arguments | outputs | arguments, expected)
