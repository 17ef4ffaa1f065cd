"""The samples of what retrieval saves. `samples.write` adds them to a format's folder."""

import json

import sparkdl
from sparkdl import nn, zoo
from tests.texts import text_model

PAIRS = ["my fig is here", "the axe"], [-(2**63), 2**53 + 1]


def towers():
    """One has a tokenizer, and the other a hashed table."""
    return zoo.two_tower(text_model(3), sparkdl.Model(nn.Embedding(7, 3, 0, hashed=True), ()))


def write_towers(folder):
    (model := towers()).save(folder / "towers-model")
    vectors = [each.tolist() for each in model.predict(*PAIRS)]
    (folder / "towers.json").write_text(json.dumps(vectors) + "\n")
