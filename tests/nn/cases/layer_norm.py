from tests.nn.case import Case, between, called

CASES = [
    Case(lambda nn: nn.LayerNorm(19), (4, 19), rows=10),
    Case(lambda nn: nn.LayerNorm((3, 5), eps=0.1), between((2, 3, 5), 10, 12)),
    Case(lambda nn: nn.LayerNorm(4, elementwise_affine=False), (4,)),
    Case(lambda nn: nn.LayerNorm(4, bias=False), (4,)),
    Case(lambda nn: nn.Sequential(nn.Conv1d(2, 3, 2), nn.LayerNorm(4)), (2, 5)),
    Case(lambda nn: nn.RMSNorm(19), (4, 19)),
    Case(lambda nn: nn.RMSNorm((3, 5), 0.1, elementwise_affine=False), (2, 3, 5)),
    called(
        lambda F, x, w: (F.layer_norm(x, (3, 5)), F.layer_norm(x, [5], None, w)), (3, 5), w=(5,)
    ),
    called(lambda F, x, w: F.rms_norm(x, [5], w, 1e-3), (3, 5), w=(5,)),
    called(lambda F, x: (F.normalize(x), F.normalize(x, 1, -1)), (3, 5)),
    called(lambda F, a, b: F.cosine_similarity(a, b, -1), (3, 5), (1, 5)),
]
