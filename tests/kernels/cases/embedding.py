import numpy as np

from tests.kernels.case import Call, between, case, maybe, normal, pick, width


class Problem:
    def __init__(self, rng):
        rows = pick(rng, 1, 4, 2000)
        self.table = normal(rng, rows, width(rng))
        self.ids = rng.integers(-1, rows + 1, (between(rng, 1, 20), pick(rng, 1, 3, 9)))
        self.padding, self.mode = maybe(rng, 0), pick(rng, "sum", "mean", "max")
        self.real = (self.ids >= 0) & (self.ids < rows) & (self.ids != self.padding)
        self.arguments = {"ids": self.ids, "padding": self.padding, "mean": self.mode == "mean"}

    def rows(self, table):
        return table[self.ids * self.real]

    def winner(self):
        best = np.where(self.real[..., None], self.rows(self.table), -np.inf).argmax(1)
        return np.where(self.real.any(1, keepdims=True), best, -1.0)

    def shares(self):
        """How much of each id's row is in its bag's result."""
        if self.mode == "max":
            return np.arange(self.ids.shape[1])[:, None] == self.winner()[:, None]
        counts = self.real.sum(1, keepdims=True).clip(1) if self.mode == "mean" else 1
        return (self.real / counts)[..., None]

    def output(self, table):
        return (self.rows(table) * self.shares()).sum(1)


@case("embedding")
def forward(rng):
    p = Problem(rng)
    expected = {"y": p.output(p.table)} | ({"winner": p.winner()} if p.mode == "max" else {})
    return Call(p.arguments | {"table": p.table}, expected, any_size=("table",))


@case("embedding_backward")
def backward(rng):
    p = Problem(rng)
    dy, held = normal(rng, len(p.ids), p.table.shape[1]), normal(rng, *p.table.shape)
    total = held.copy()
    np.add.at(total, p.ids * p.real, dy[:, None] * p.shares())
    gradients = {"table": (lambda t: np.vdot(p.output(t), dy) + np.vdot(t, held), p.table)}
    arguments = {"table": held, "y": dy, "winner": p.winner() if p.mode == "max" else None}
    return Call(p.arguments | arguments, {"table": total}, gradients, any_size=("table",))
