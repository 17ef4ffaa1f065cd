from tests.nn.case import Case, called

CASES = [
    Case(lambda nn: nn.Linear(19, 7), (19,)),
    Case(lambda nn: nn.Linear(5, 33, bias=False), (2, 4, 5)),
    Case(lambda nn: nn.Linear(1, 1), (1,), rows=1),
    Case(lambda nn: nn.Linear(None, 4), (6,), reference=lambda nn: nn.Linear(6, 4)),
    Case(lambda nn: nn.Sequential(nn.Linear(6, 17), nn.ReLU()), (6,), rows=70),
    Case(lambda nn: nn.Bilinear(3, 5, 4), (3,), (5,)),
    Case(lambda nn: nn.Bilinear(3, 2, 1, bias=False), (4, 3), (4, 2)),
    called(lambda F, x, w, b: (F.linear(x, w), F.linear(x, w, b)), (2, 5), w=(3, 5), b=(3,)),
    called(lambda F, x, w: F.bilinear(x, x, w), (5,), w=(3, 5, 5)),
]
