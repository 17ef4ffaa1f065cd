"""ONNX stacks a recurrent layer's gates in another order than PyTorch, whose order is ours."""

OURS = {"lstm": "ifgo", "gru": "rzn"}
THEIRS = {"lstm": "iofg", "gru": "zrn"}


def rows(source: str, target: str, hidden: int) -> list[tuple[int, int]]:
    """Where each gate of `target` starts and stops, in an array that is stacked as `source`."""
    return [(source.index(gate) * hidden, (source.index(gate) + 1) * hidden) for gate in target]
