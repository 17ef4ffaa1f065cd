from tests.nn.case import Case, called, network


def _to_size(nn):
    return network(nn, lambda x, to, up: up(x, to), up=nn.ConvTranspose2d(3, 2, 3, 3, 1))


def _to_size_in_pytorch(nn):
    return network(nn, lambda x, to, up: up(x, to.shape[2:]), up=nn.ConvTranspose2d(3, 2, 3, 3, 1))


CASES = [
    Case(lambda nn: nn.Conv2d(3, 5, 3), (3, 7, 6)),
    Case(lambda nn: nn.Conv2d(17, 19, 1, bias=False), (17, 3, 4)),
    Case(lambda nn: nn.Conv2d(4, 6, (2, 3), (2, 1), (1, 2), (1, 2), groups=2), (4, 7, 6)),
    Case(lambda nn: nn.Conv2d(18, 18, 3, 2, 1, groups=18), (18, 6, 7)),
    Case(lambda nn: nn.Conv2d(3, 9, 3, padding="same", groups=3), (3, 5, 4)),
    Case(lambda nn: nn.Sequential(nn.Conv2d(2, 4, 2, padding="valid"), nn.ReLU()), (2, 4, 5)),
    Case(lambda nn: nn.ConvTranspose2d(3, 5, 4, 2, 1), (3, 4, 5)),
    Case(lambda nn: nn.ConvTranspose2d(17, 3, 1, bias=False), (17, 3, 4)),
    Case(lambda nn: nn.ConvTranspose2d(4, 6, (2, 3), (3, 2), (0, 1), (2, 1), 2), (4, 3, 4)),
    Case(lambda nn: nn.ConvTranspose2d(5, 5, 3, 2, groups=5, dilation=2), (5, 3, 2)),
    Case(lambda nn: nn.Sequential(nn.ConvTranspose2d(2, 4, 2, 2, groups=2), nn.ReLU()), (2, 3, 2)),
    Case(_to_size, (3, 3, 4), (1, 9, 11), reference=_to_size_in_pytorch),
    called(lambda F, x, w: F.conv2d(x, w), (3, 5, 4), w=(2, 3, 2, 2)),
    called(
        lambda F, x, w, b: F.conv2d(x, w.tanh(), b, 2, (1, 2), 2, 2),
        (4, 7, 6),
        w=(6, 2, 2, 3),
        b=(6,),
    ),
    called(
        lambda F, x, w: F.conv_transpose2d(x, w, None, 2, 1, 1, 2, 2), (4, 3, 4), w=(4, 3, 2, 3)
    ),
]
