from tests.nn.case import Case

CASES = [
    Case(lambda nn: nn.Linear(19, 7), (19,)),
    Case(lambda nn: nn.Linear(5, 33, bias=False), (2, 4, 5)),
    Case(lambda nn: nn.Linear(1, 1), (1,), rows=1),
    Case(lambda nn: nn.Linear(None, 4), (6,), reference=lambda nn: nn.Linear(6, 4)),
    Case(lambda nn: nn.Sequential(nn.Linear(6, 17), nn.ReLU()), (6,), rows=70),
]
