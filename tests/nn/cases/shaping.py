from tests.nn.case import Case, called

CASES = [
    Case(lambda nn: nn.Flatten(), (2, 3, 4)),
    Case(lambda nn: nn.Flatten(1, 2), (2, 3, 4)),
    Case(lambda nn: nn.Unflatten(1, (2, -1)), (6, 4)),
    Case(lambda nn: nn.Unflatten(-1, (2, 2)), (6, 4)),
    Case(lambda nn: nn.ZeroPad2d(1), (2, 3, 4)),
    Case(lambda nn: nn.ZeroPad2d((2, -1, -2, 3)), (2, 3, 4)),
    Case(lambda nn: nn.PixelShuffle(2), (12, 3, 4)),
    called(lambda F, x: F.pixel_shuffle(x, 3), (2, 9, 2, 4)),
    called(lambda F, x: (F.pad(x, (1, 2), value=3.0), F.pad(x, (2, 1), "reflect")), (3, 4)),
]
