from tests.nn.case import Case, called

IMAGE = (5, 7, 6)

CASES = [
    Case(lambda nn: nn.MaxPool2d(2), IMAGE),
    Case(lambda nn: nn.MaxPool2d((3, 2), (2, 1), 1, (1, 2), ceil_mode=True), IMAGE),
    Case(lambda nn: nn.Sequential(nn.ReLU(), nn.MaxPool2d(2, 1)), IMAGE),
    Case(lambda nn: nn.Sequential(nn.MaxPool2d(2, 1), nn.ReLU()), IMAGE),
    Case(lambda nn: nn.AvgPool2d(2), IMAGE),
    Case(lambda nn: nn.AvgPool2d(3, 2, 1, ceil_mode=True), IMAGE),
    Case(lambda nn: nn.AvgPool2d((2, 3), 2, 1, ceil_mode=True, count_include_pad=False), IMAGE),
    Case(lambda nn: nn.AdaptiveAvgPool2d(1), IMAGE),
    Case(lambda nn: nn.AdaptiveAvgPool2d((3, None)), IMAGE),
    Case(lambda nn: nn.AdaptiveAvgPool2d((9, 4)), IMAGE),
    Case(lambda nn: nn.Upsample(scale_factor=2), IMAGE),
    Case(lambda nn: nn.Upsample(scale_factor=(1.7, 0.6)), IMAGE),
    Case(lambda nn: nn.Upsample((10, 5)), IMAGE),
    Case(lambda nn: nn.Upsample(scale_factor=1.5, mode="bilinear"), IMAGE),
    Case(lambda nn: nn.Upsample((4, 13), mode="bilinear"), IMAGE),
    Case(lambda nn: nn.Upsample((1, 13), mode="bilinear", align_corners=True), IMAGE),
    Case(lambda nn: nn.AdaptiveMaxPool2d(1), IMAGE),
    Case(lambda nn: nn.AdaptiveMaxPool2d((3, 4)), IMAGE),
    called(lambda F, x: (F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1, 2, True)), IMAGE),
    called(lambda F, x: (F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1, True, False)), IMAGE),
    called(lambda F, x: (F.adaptive_avg_pool2d(x, 2), F.adaptive_max_pool2d(x, (2, None))), IMAGE),
    called(lambda F, x: (F.interpolate(x, 9), F.interpolate(x, None, 1.5, "bilinear")), IMAGE),
    called(
        lambda F, x: (F.interpolate(x, None, 2), F.interpolate(x, 9, None, "linear", True)), (3, 5)
    ),
]
