import numpy as np
import torch

from tests.kernels.case import Call, between, case, coin, maybe, normal, pick, rounded, width


class Batch:
    def __init__(self, rng, most_steps):
        self.steps, self.rows = between(rng, 1, most_steps), pick(rng, 1, 3, 7, 65)
        self.lengths = maybe(rng, rng.integers(0, self.steps + 1, self.rows).astype(float))
        ends = np.full(self.rows, self.steps) if self.lengths is None else self.lengths
        self.real = (np.arange(self.steps)[:, None] < ends)[..., None]

    def spoiled(self, rng, array):
        """With NaN at the steps that must not be read, and perhaps the rows first in memory."""
        array = np.where(self.real, array, np.nan)
        return array.swapaxes(0, 1).copy().swapaxes(0, 1) if coin(rng) else array


class Problem(Batch):
    """The reference is written with PyTorch's arithmetic, which then differentiates it."""

    def __init__(self, rng, cell):
        super().__init__(rng, most_steps=4)
        inputs, hidden, self.lstm, self.reverse = width(rng), width(rng), cell == "lstm", coin(rng)
        gates = hidden * (4 if self.lstm else 3)
        self.weights = {
            "weight_ih": rounded(normal(rng, gates, inputs) / inputs**0.5),
            "weight_hh": rounded(normal(rng, gates, hidden) / hidden**0.5),
        }
        self.biases = {name: maybe(rng, normal(rng, gates)) for name in ("bias_ih", "bias_hh")}
        self.points = {"x": normal(rng, self.steps, self.rows, inputs)}
        self.points |= {name: normal(rng, self.rows, hidden) for name in "hc"[: 1 + self.lstm]}
        self.arguments = self.weights | {"lengths": self.lengths, "reverse": self.reverse}

    def run(self, x, h, c=None):
        """The results by name, each step's record, and each step's sums before its gates."""
        y, records, sums = ([None] * self.steps for _ in range(3))
        for t in range(self.steps)[:: -1 if self.reverse else 1]:
            real, a, b = torch.tensor(self.real[t]), self.side("ih", x[t]), self.side("hh", h)
            if self.lstm:
                sums[t] = (a + b).chunk(4, 1)
                i, f, g, o = (s.tanh() if k == 2 else s.sigmoid() for k, s in enumerate(sums[t]))
                records[t] = torch.cat([i, f, g, o, h, c], 1)
                c = torch.where(real, f * c + i * g, c)
                new = o * c.tanh()
            else:
                a, b = a.chunk(3, 1), b.chunk(3, 1)
                sums[t] = (a[0] + b[0], a[1] + b[1], a[2], b[2])
                r, z = sums[t][0].sigmoid(), sums[t][1].sigmoid()
                n = (a[2] + r * b[2]).tanh()
                records[t] = torch.cat([r, z, n, b[2], h], 1)
                new = (1 - z) * n + z * h
            y[t], h = new * real, torch.where(real, new, h)
        results = {"y": torch.stack(y), "h": h} | ({"c": c} if self.lstm else {})
        return results, torch.stack(records).detach().numpy(), sums

    def side(self, name, values):
        bias = self.biases[f"bias_{name}"]
        product = values @ torch.tensor(self.weights[f"weight_{name}"]).T
        return product if bias is None else product + torch.tensor(bias)

    def tensors(self, **changed):
        return {k: torch.tensor(v, requires_grad=True) for k, v in (self.points | changed).items()}


@case("lstm", cell="lstm")
@case("gru", cell="gru")
def forward(rng, cell):
    p = Problem(rng, cell)
    results, records, _ = p.run(**p.tensors())
    expected = {name: value.detach().numpy() for name, value in results.items()}
    if coin(rng):
        expected["saved"] = np.where(p.real, records, np.nan)
    return Call(p.arguments | p.biases | p.points | {"x": p.spoiled(rng, p.points["x"])}, expected)


@case("lstm_backward", cell="lstm")
@case("gru_backward", cell="gru")
def backward(rng, cell):
    p = Problem(rng, cell)
    tensors = p.tensors()
    results, records, sums = p.run(**tensors)
    seeds = {name: normal(rng, *value.shape) for name, value in results.items()}
    if coin(rng):
        del seeds["y"]

    def objective(results):
        return sum((results[name] * torch.tensor(seed)).sum() for name, seed in seeds.items())

    def along(name):
        return lambda point: objective(p.run(**p.tensors(**{name: point}))[0]).item()

    wanted = [*tensors.values(), *(each for step in sums for each in step)]
    found = [each.numpy() for each in torch.autograd.grad(objective(results), wanted)]
    expected = dict(zip(tensors, found, strict=False))
    if coin(rng):
        del expected["x"]
    gradients = {name: (along(name), p.points[name]) for name in expected}
    gates = np.stack(np.split(np.concatenate(found[len(tensors) :], 1), p.steps, 1))
    after = np.concatenate([gates, records[..., gates.shape[2] :]], 2)
    expected["saved"] = np.where(p.real, after, np.nan)
    stepped = {"saved": records, "y": seeds.get("y")}
    stepped = {name: p.spoiled(rng, each) for name, each in stepped.items() if each is not None}
    alone = () if "x" in expected or "y" in seeds else ("saved",)
    return Call(p.arguments | seeds | stepped, expected, gradients, any_size=alone)


@case("recurrent_weight_gradient")
def weight_gradient(rng):
    batch = Batch(rng, most_steps=9)
    gates, x = (normal(rng, batch.steps, batch.rows, width(rng)) * batch.real for _ in range(2))
    expected = {"weight": np.einsum("trg,tri->gi", gates, x), "bias": gates.sum((0, 1))}
    gradients = {
        "weight": (lambda weight: np.vdot(x @ weight.T, gates), 0 * expected["weight"]),
        "bias": (lambda bias: (gates * bias).sum(), 0 * expected["bias"]),
    }
    left_out = pick(rng, None, *expected)
    expected.pop(left_out, None)
    gradients.pop(left_out, None)
    arguments = {"gates": batch.spoiled(rng, gates), "x": batch.spoiled(rng, x)}
    return Call(arguments | {"lengths": batch.lengths}, expected, gradients)
