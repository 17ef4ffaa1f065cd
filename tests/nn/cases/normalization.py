import numpy as np

from tests.nn.case import Case, between, called

CASES = [
    Case(lambda nn: nn.BatchNorm2d(19), (19, 3, 4)),
    Case(lambda nn: nn.BatchNorm2d(3, eps=0.1, momentum=0.7), between((3, 4, 5), 10, 12)),
    Case(lambda nn: nn.BatchNorm2d(3, momentum=None), (3, 2, 2)),
    Case(lambda nn: nn.BatchNorm2d(3, affine=False), (3, 2, 2), rows=1),
    Case(lambda nn: nn.BatchNorm2d(3, track_running_stats=False), (3, 2, 2), rows=70),
    Case(lambda nn: nn.Sequential(nn.BatchNorm2d(5), nn.ReLU()), (5, 3, 2)),
    Case(lambda nn: nn.BatchNorm1d(7), (7,), rows=6),
    Case(lambda nn: nn.BatchNorm1d(4), (4, 5)),
    Case(lambda nn: nn.GroupNorm(2, 6), between((6, 4, 5), 10, 12)),
    Case(lambda nn: nn.GroupNorm(1, 5, 0.1, affine=False), (5,)),
    Case(lambda nn: nn.Sequential(nn.Conv2d(2, 6, 2), nn.GroupNorm(3, 6), nn.ReLU()), (2, 4, 5)),
    Case(lambda nn: nn.InstanceNorm1d(3), (3, 7)),
    Case(lambda nn: nn.InstanceNorm2d(3, 0.1, affine=True), (3, 4, 5)),
    called(lambda F, x, w: F.group_norm(x, 2, w), (4, 5), w=(4,)),
    called(lambda F, x, b: F.instance_norm(x, bias=b), (4, 5), b=(4,)),
    called(
        lambda F, x, v: F.instance_norm(x, -v, v, use_input_stats=False), (2, 5), v=np.r_[0.5, 2]
    ),
]
