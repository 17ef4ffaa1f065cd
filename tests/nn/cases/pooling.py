from tests.nn.case import Case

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
]
