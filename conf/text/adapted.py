"""A pretrained encoder with low-rank adapters."""

import sparkdl
from sparkdl import zoo


def network(source, classes, max_length, rank=8):
    return sparkdl.lora(zoo.pretrained(source, classes=classes, max_length=max_length), rank)
