"""What a model's ids mean, which ONNX has no field for: JSON under one key of its metadata."""

import json
from dataclasses import dataclass, replace

from onnx import ModelProto

from sparkdl.graph.codec import decode, encode
from sparkdl.model.state import Description, Vocabulary

PRODUCER = KEY = "sparkdl"


@dataclass(frozen=True)
class _Meanings:
    class_names: tuple[str, ...] | None = None
    vocabularies: tuple[Vocabulary, ...] = ()


def attach(model: ModelProto, description: Description) -> None:
    meanings = _Meanings(description.class_names, description.vocabularies)
    model.producer_name = PRODUCER
    model.metadata_props.add(key=KEY, value=json.dumps(encode(meanings)))


def restored(model: ModelProto, description: Description) -> Description:
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    if text is None:
        if model.producer_name == PRODUCER:  # metadata comes last, so a cut can take just that
            raise ValueError(f"it is truncated, or has lost its {KEY!r} metadata")
        return description
    try:
        meanings = decode(_Meanings, json.loads(text), KEY)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its {KEY!r} metadata is damaged: {error}") from None
    return replace(
        description, class_names=meanings.class_names, vocabularies=meanings.vocabularies
    )
