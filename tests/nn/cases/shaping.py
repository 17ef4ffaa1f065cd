from tests.nn.case import Case

CASES = [
    Case(lambda nn: nn.Flatten(), (2, 3, 4)),
    Case(lambda nn: nn.Flatten(1, 2), (2, 3, 4)),
    Case(lambda nn: nn.Unflatten(1, (2, -1)), (6, 4)),
    Case(lambda nn: nn.Unflatten(-1, (2, 2)), (6, 4)),
    Case(lambda nn: nn.ZeroPad2d(1), (2, 3, 4)),
    Case(lambda nn: nn.ZeroPad2d((2, -1, -2, 3)), (2, 3, 4)),
]
