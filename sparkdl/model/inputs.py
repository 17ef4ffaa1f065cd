"""What a caller gives a `Model`: the shapes of its inputs, and texts in place of ids."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from sparkdl import _checks
from sparkdl.graph import Shape
from sparkdl.model.state import Description
from sparkdl.model.tokenizer import is_text


def row_shapes(input_shape: Any) -> list[Shape]:
    listed = isinstance(input_shape, Sequence) and len(input_shape) > 0
    several = listed and all(isinstance(each, tuple | list) for each in input_shape)
    return [
        _checks.sizes("input_shape", each) for each in (input_shape if several else [input_shape])
    ]


def tokenized(description: Description, inputs: tuple[ArrayLike, ...]) -> tuple[ArrayLike, ...]:
    if description.encodings and any(hasattr(each, "columns") for each in inputs):
        raise ValueError("expected encoded rows; for a table, use sparkdl.predict(model, table)")
    if description.towers and len(inputs) == len(description.tokenizers):
        pairs = zip(inputs, description.tokenizers, strict=True)
        return tuple(by.padded(x) if by and is_text(x) else x for x, by in pairs)
    if (own := description.tokenizer) is None:
        return inputs
    if len(inputs) == 1 and _holds_pairs(inputs[0]):
        inputs = _unzipped(inputs[0])
    if not any(map(is_text, inputs)):
        return inputs
    if len(inputs) > 2:
        raise ValueError(f"expected texts, or two lists for pairs, got {len(inputs)} inputs")
    return (own.padded(*inputs),)


def _holds_pairs(given: object) -> bool:
    first = given[0] if isinstance(given, list | tuple) and given else None
    return isinstance(first, list | tuple) and is_text(first)


def _unzipped(pairs: Any) -> tuple[ArrayLike, ...]:
    for row, pair in enumerate(pairs):
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            _checks.refuse(f"input 0, row {row}", "a pair of texts", pair)
    return tuple(zip(*pairs, strict=True))
