import numpy as np

from tests.kernels.case import Call, between, case, normal, width


def sparse(rng, inputs):
    matrix = normal(rng, between(rng, 1, 9), inputs)
    matrix[rng.random(matrix.shape) < 0.6] = 0
    return matrix, [n for i, j in np.argwhere(matrix) for n in (i, j, matrix[i, j])]


@case("resample")
def resample(rng):
    x = normal(rng, between(rng, 1, 4), between(rng, 1, 9), between(rng, 1, 9), width(rng))
    (rows, row_terms), (columns, column_terms) = sparse(rng, x.shape[1]), sparse(rng, x.shape[2])
    y = np.einsum("ir,jc,nrck->nijk", rows, columns, x, order="C")
    return Call({"x": x, "rows": row_terms, "columns": column_terms}, {"y": y})
