import numpy as np

from tests.kernels.case import Call, between, case, coin, normal, pick, width


class Problem:
    """A window of the large plane for each element of the small one, and perhaps a rim."""

    def __init__(self, rng, rim):
        self.stride = tuple(pick(rng, 1, 1, 2, 3) for _ in range(2))
        self.alpha, self.flip = pick(rng, 1, -0.5), coin(rng)
        self.kernel = normal(rng, between(rng, 1, 6), pick(rng, 1, 2, 3, 5, 11, 20))
        self.small = normal(rng, between(rng, 1, 19), pick(rng, width(rng), 150))
        sides = zip(self.small.shape, self.stride, self.kernel.shape, strict=True)
        self.large = normal(rng, *[(n - 1) * s + k + rim * rng.integers(s) for n, s, k in sides])

    def under(self, large, u, v):
        rows, columns = self.small.shape
        return large[u :: self.stride[0], v :: self.stride[1]][:rows, :columns]

    def correlate(self, kernel):
        return sum(weight * self.under(self.large, *tap) for tap, weight in np.ndenumerate(kernel))

    def arguments(self, **arrays):
        return arrays | {"stride": self.stride, "alpha": self.alpha}


@case("plane_correlate")
def correlate(rng):
    p = Problem(rng, rim=True)
    out = p.small + p.alpha * p.correlate(np.flip(p.kernel) if p.flip else p.kernel)
    return Call(p.arguments(x=p.large, kernel=p.kernel, out=p.small, flip=p.flip), {"out": out})


@case("plane_spread")
def spread(rng):
    p = Problem(rng, rim=False)
    out = p.large.copy()
    for tap, weight in np.ndenumerate(p.kernel if p.flip else np.flip(p.kernel)):
        p.under(out, *tap)[...] += p.alpha * weight * p.small
    return Call(p.arguments(x=p.small, kernel=p.kernel, out=p.large, flip=p.flip), {"out": out})


@case("plane_kernel_gradient")
def kernel_gradient(rng):
    p = Problem(rng, rim=False)
    held = normal(rng, *p.kernel.shape)
    sums = [np.vdot(p.under(p.large, *tap), p.small) for tap in np.ndindex(held.shape)]

    def score(kernel):
        return np.vdot(held, kernel) + p.alpha * np.vdot(p.correlate(kernel), p.small)

    out = held + p.alpha * np.reshape(sums, held.shape)
    arguments = p.arguments(x=p.large, dy=p.small, out=held)
    return Call(arguments, {"out": out}, {"out": (score, p.kernel)})
