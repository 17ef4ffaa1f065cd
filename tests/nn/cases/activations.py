from tests.nn.case import Case, between

WIDE = between((3, 5, 7), -9, 9)

CASES = [
    Case(lambda nn: nn.ReLU(), WIDE),
    Case(lambda nn: nn.ReLU6(), WIDE),
    Case(lambda nn: nn.LeakyReLU(), WIDE),
    Case(lambda nn: nn.LeakyReLU(-0.3), WIDE),
    Case(lambda nn: nn.SiLU(), WIDE),
    Case(lambda nn: nn.GELU(), WIDE),
    Case(lambda nn: nn.GELU("tanh"), WIDE),
    Case(lambda nn: nn.Sigmoid(), WIDE),
    Case(lambda nn: nn.Tanh(), WIDE),
    Case(lambda nn: nn.Softmax(1), WIDE),
    Case(lambda nn: nn.Softmax(-1), between((37,), -200, 200)),
    Case(lambda nn: nn.LogSoftmax(2), WIDE),
    Case(lambda nn: nn.Dropout(0.0), WIDE),
    Case(lambda nn: nn.Dropout(1.0), WIDE),
]
