import numpy as np

from tests.kernels.case import Call, between, case, coin, normal, pick, width


def problem(rng):
    """Distinct ids, of which two may lie outside the table."""
    table = normal(rng, pick(rng, 1, 4, 300), width(rng))
    ids = rng.permutation(np.arange(-1, len(table) + 1))[: between(rng, 1, 200)]
    return table, ids, normal(rng, len(ids), table.shape[1]), (ids >= 0) & (ids < len(table))


@case("take_rows")
def take(rng):
    table, ids, rows, inside = problem(rng)
    taken = np.where(inside[:, None], table[ids * inside], rows)
    return Call({"table": table, "ids": ids, "rows": rows}, {"rows": taken}, any_size=("table",))


@case("put_rows")
def put(rng):
    table, ids, rows, inside = problem(rng)
    add, changed = coin(rng), table.copy()
    changed[ids[inside]] = rows[inside] + add * table[ids[inside]]
    arguments = {"table": table, "ids": ids, "rows": rows, "add": add}
    return Call(arguments, {"table": changed}, any_size=("table",))
