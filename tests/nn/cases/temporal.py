from tests.nn.case import Case, called

SERIES = (6, 11)

CASES = [
    Case(lambda nn: nn.Conv1d(6, 17, 3), SERIES),
    Case(lambda nn: nn.Conv1d(6, 4, 3, 2, 2, 2, groups=2, bias=False), SERIES),
    Case(lambda nn: nn.Conv1d(6, 6, 3, padding="same", groups=6), SERIES),
    Case(lambda nn: nn.Sequential(nn.Conv1d(6, 3, 2), nn.ReLU(), nn.MaxPool1d(2)), SERIES),
    Case(lambda nn: nn.MaxPool1d(3, 2, 1, 2, ceil_mode=True), SERIES),
    Case(lambda nn: nn.AvgPool1d(2), SERIES),
    Case(lambda nn: nn.AvgPool1d(4, 3, 1, ceil_mode=True, count_include_pad=False), SERIES),
    Case(lambda nn: nn.AdaptiveAvgPool1d(4), SERIES),
    Case(lambda nn: nn.AdaptiveMaxPool1d(1), SERIES),
    Case(lambda nn: nn.AdaptiveMaxPool1d(4), SERIES),
    Case(lambda nn: nn.AdaptiveMaxPool1d(13), SERIES),
    Case(lambda nn: nn.ConvTranspose1d(6, 5, 4, 2, 1), SERIES),
    Case(lambda nn: nn.ConvTranspose1d(6, 4, 3, 3, 2, 2, 2, False, 2), SERIES),
    called(lambda F, x, w, b: F.conv1d(x, w, b, 2, 1, 2, 3), SERIES, w=(3, 2, 4), b=(3,)),
    called(
        lambda F, x, w: F.conv_transpose1d(x, w, stride=2, output_padding=1), SERIES, w=(6, 2, 3)
    ),
    called(lambda F, x: (F.max_pool1d(x, 3), F.avg_pool1d(x, 3, 2, 1)), SERIES),
    called(lambda F, x: (F.adaptive_avg_pool1d(x, 3), F.adaptive_max_pool1d(x, 3)), SERIES),
]
