from tests.nn.case import Case, between

CASES = [
    Case(lambda nn: nn.LayerNorm(19), (4, 19), rows=10),
    Case(lambda nn: nn.LayerNorm((3, 5), eps=0.1), between((2, 3, 5), 10, 12)),
    Case(lambda nn: nn.LayerNorm(4, elementwise_affine=False), (4,)),
    Case(lambda nn: nn.LayerNorm(4, bias=False), (4,)),
    Case(lambda nn: nn.Sequential(nn.Conv1d(2, 3, 2), nn.LayerNorm(4)), (2, 5)),
]
