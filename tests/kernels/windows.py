"""Random sliding windows over channels-last images, and the plain way to slide them."""

from dataclasses import asdict, dataclass

import numpy as np

from tests.kernels.case import between, pick


@dataclass
class Window:
    input: tuple
    output: tuple
    size: tuple
    stride: tuple
    dilation: tuple
    padding: tuple

    @classmethod
    def random(cls, rng):
        """Any geometry: the padding is uneven, and may be wider than the window."""

        def axis():
            n, size = between(rng, 1, 12), between(rng, 1, 5)
            stride, dilation = pick(rng, 1, 1, 2, 2, 3), pick(rng, 1, 1, 1, 2, 3)
            before, after = pick(rng, 0, 0, 1, 2, 6), pick(rng, 0, 0, 1, 2, 6)
            output = max((before + n + after - (size - 1) * dilation - 1) // stride + 1, 1)
            return n, output, size, stride, dilation, before

        return cls(*zip(axis(), axis(), strict=True))

    @classmethod
    def square(cls, rng, size, stride, padding, largest=15):
        """A geometry that networks are made of, and that may have a path of its own."""
        sides = [between(rng, size, largest) for _ in range(2)]
        outputs = [(n + 2 * padding - size) // stride + 1 for n in sides]
        return cls(sides, outputs, *[(n, n) for n in (size, stride, 1, padding)])

    def arguments(self):
        return {name: v for name, v in asdict(self).items() if name not in ("input", "output")}

    def taps(self):
        """Each tap's (row, column), the outputs that it serves and the inputs that they read."""
        for tap in np.ndindex(*self.size):
            outputs, inputs = [slice(None)], [slice(None)]
            for axis, t in enumerate(tap):
                start, stride = t * self.dilation[axis] - self.padding[axis], self.stride[axis]
                at = start + stride * np.arange(self.output[axis])
                inside = np.flatnonzero((at >= 0) & (at < self.input[axis]))
                if inside.size:
                    outputs.append(slice(inside[0], inside[-1] + 1))
                    inputs.append(slice(at[inside[0]], at[inside[-1]] + 1, stride))
            if len(outputs) == 3:
                yield tap, tuple(outputs), tuple(inputs)
