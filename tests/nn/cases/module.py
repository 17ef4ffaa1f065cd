import numpy as np

from tests.nn.case import Case, ops


def _modal(nn):
    class Modal(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.extra = nn.Linear(4, 3), nn.Linear(3, 3)
            self.norm = nn.BatchNorm1d(3)

        def forward(self, x):
            y = self.norm(self.body(x))
            y = self.extra(y).tanh() if self.training else y * 2
            return y, nn.functional.dropout(x, 1.0, self.training)

    return Modal()


def _buffered(nn):
    class Buffered(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("shift", ops(nn).tensor(np.linspace(0, 1, 4)))
            self.register_buffer("order", ops(nn).arange(4).flip(0), persistent=False)
            self.register_buffer("absent", None)
            self.body = nn.Linear(4, 4)

        def forward(self, x):
            return self.body(x * self.shift)[:, self.order]

    return nn.Sequential(Buffered(), Buffered())


CASES = [Case(_modal, (4,), rows=6), Case(_buffered, (4,))]
