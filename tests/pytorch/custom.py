"""A module made in one line."""

import torch
from torch import nn


class Custom(nn.Module):
    """`forward(self, ...)` is a function, and `members` are set on it. It has a `linear` too."""

    def __init__(self, forward, buffers=(), **members):
        super().__init__()
        self.linear, self.function = nn.Linear(4, 4), forward
        for name, each in members.items():
            setattr(self, name, each)
        for name, each in dict(buffers).items():
            self.register_buffer(name, each, persistent=not name.startswith("_"))

    def forward(self, *inputs, **keywords):
        return self.function(self, *inputs, **keywords)


def rows(count=3):
    return (torch.randn(count, 4, dtype=torch.float64),)
