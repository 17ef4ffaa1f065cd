from tests.nn.case import Case, between, called, network

WIDE = between((3, 5, 7), -9, 9)
HUGE = between((3, 5, 7), -200, 200)


def _exact_hardsigmoid(nn):
    """PyTorch's own has a slope of 1 / 6 rounded to float32, even for doubles."""
    return network(nn, lambda x: nn.functional.relu6(x + 3) / 6)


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
    Case(lambda nn: nn.PReLU(), WIDE),
    Case(lambda nn: nn.PReLU(3, 0.1), WIDE),
    Case(lambda nn: nn.ELU(0.7), WIDE),
    Case(lambda nn: nn.SELU(), HUGE),
    Case(lambda nn: nn.Softplus(), HUGE),
    Case(lambda nn: nn.Softplus(-2, 3), WIDE),
    Case(lambda nn: nn.LogSigmoid(), HUGE),
    Case(lambda nn: nn.Mish(), HUGE),
    Case(lambda nn: nn.Hardtanh(-2, 3), WIDE),
    Case(lambda nn: nn.Hardsigmoid(), WIDE, reference=_exact_hardsigmoid),
    Case(lambda nn: nn.Hardswish(), WIDE),
    Case(lambda nn: nn.GLU(1), (4, 5)),
    called(lambda F, x: (F.relu(x), F.relu6(x), F.leaky_relu(x, 0.2), F.hardtanh(x)), WIDE),
    called(lambda F, x: (F.elu(x), F.selu(x), F.softplus(x), F.mish(x), F.logsigmoid(x)), WIDE),
    called(lambda F, x: (F.silu(x), F.gelu(x), F.sigmoid(x), F.tanh(x), F.hardswish(x)), WIDE),
    called(lambda F, x: F.hardsigmoid(x), WIDE, reference=_exact_hardsigmoid),
    called(lambda F, x: (F.softmax(x, -1), F.log_softmax(x, dim=1), F.glu(x)), (3, 6)),
    called(lambda F, x, w: F.prelu(x, w), (5,), w=(5,)),
]
