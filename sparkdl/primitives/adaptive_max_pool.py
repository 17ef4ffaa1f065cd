from dataclasses import dataclass

from sparkdl import _checks
from sparkdl.graph import Emitter, Gradients, Lowered, Primitive, View
from sparkdl.primitives.pooling import MaxPool
from sparkdl.primitives.window import CHANNELS_LAST, Window, require_images


@dataclass(frozen=True)
class AdaptiveMaxPool(Primitive, name="adaptive_max_pool"):
    """Takes images to a `width`, each column the largest of its share. The height is kept."""

    width: int

    def lower(self, emit: Emitter, x: View) -> Lowered:
        require_images(x)
        length, count = x.shape[3], _checks.integer("output_size", self.width)
        if length % count == 0:
            size = (1, length // count)
            return MaxPool(size, Window(size)).lower(emit, x)
        y = emit.new((*x.shape[:3], count), CHANNELS_LAST)
        shares = []
        for i in range(count):
            span = range(i * length // count, -(-(i + 1) * length // count))
            largest, share_backward = MaxPool((1, len(span)), Window()).lower(
                emit, x.narrow(3, span)
            )
            assert isinstance(largest, View)
            emit.copy(y.narrow(3, range(i, i + 1)), largest)
            shares.append((span, share_backward))

        def backward(dy: View) -> Gradients:
            dx = emit.zeroed(emit.new(x.shape, CHANNELS_LAST))
            for i, (span, share_backward) in enumerate(shares):
                (dshare,) = share_backward(dy.narrow(3, range(i, i + 1)))
                emit.call("copy", out=dx.narrow(3, span), a=dshare, accumulate=True)
            return [dx]

        return y, backward
