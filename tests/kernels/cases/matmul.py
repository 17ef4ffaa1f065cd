from tests.kernels.case import Call, case, normal, pick, scattered, width
from tests.kernels.cases.convolution import finish


def as_linear_has_it(rng, matrix):
    return pick(rng, matrix, matrix.T.copy().T)


@case("matmul", layout=scattered)
@case("matmul", layout=as_linear_has_it)
def matmul(rng, layout):
    sizes = [width(rng) for _ in range(3)]
    sizes[pick(rng, 0, 1, 2)] = pick(rng, 5, 130, 300, 530)
    rows, depth, columns = sizes
    a, b = normal(rng, rows, depth), normal(rng, depth, columns)
    epilogue, out = finish(rng, a @ b)
    return Call({"a": layout(rng, a), "b": layout(rng, b)} | epilogue, {"out": out})
