from tests.nn.case import Case, between

CASES = [
    Case(lambda nn: nn.BatchNorm2d(19), (19, 3, 4)),
    Case(lambda nn: nn.BatchNorm2d(3, eps=0.1, momentum=0.7), between((3, 4, 5), 10, 12)),
    Case(lambda nn: nn.BatchNorm2d(3, momentum=None), (3, 2, 2)),
    Case(lambda nn: nn.BatchNorm2d(3, affine=False), (3, 2, 2), rows=1),
    Case(lambda nn: nn.BatchNorm2d(3, track_running_stats=False), (3, 2, 2), rows=70),
    Case(lambda nn: nn.Sequential(nn.BatchNorm2d(5), nn.ReLU()), (5, 3, 2)),
    Case(lambda nn: nn.BatchNorm1d(7), (7,), rows=6),
    Case(lambda nn: nn.BatchNorm1d(4), (4, 5)),
]
