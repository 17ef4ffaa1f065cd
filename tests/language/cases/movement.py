from tests.language.case import ROW, Formula

CASES = {
    "reshape": Formula(lambda ops, x: (x.reshape(-1, 12, 5), x.view(x.size(0), -1))),
    "reshape_as": Formula(lambda ops, x, y: (x.reshape_as(y), x.view_as(y)), ROW, (6, 10)),
    "fold": Formula(
        lambda ops, x: x.reshape(x.shape[0] * 4, -1).cumsum(1).reshape(x.size(0), 6, -1)
    ),
    "sizes": Formula(lambda ops, x: x.reshape(x.numel() // 60, x.dim(), x.size()[2], x.ndim + 1)),
    "contiguous": Formula(lambda ops, x: (x.transpose(1, 2).contiguous().view(-1, 60), x.clone())),
    "flatten": Formula(lambda ops, x: (x.flatten(1), x.flatten(1, 2), x.flatten().view(-1, 60))),
    "unflatten": Formula(
        lambda ops, x: (x.unflatten(1, (2, -1)), x.flatten(0, 1).unflatten(0, (-1, 4)))
    ),
    "permute": Formula(lambda ops, x: (x.permute(0, 3, 1, 2), ops.permute(x, (0, -1, 2, 1)))),
    "transpose": Formula(
        lambda ops, x: (x.transpose(1, -1), x.mT, x.transpose(0, 2)[1].transpose(0, 1))
    ),
    "t": Formula(lambda ops, x: x.t()[1:].T, (5,)),
    "movedim": Formula(lambda ops, x: (x.movedim(1, -1), x.movedim((3, 1), (1, 2)))),
    "unsqueeze": Formula(lambda ops, x: (x.unsqueeze(1), x.unsqueeze(-1), x.unsqueeze(0)[0])),
    "squeeze": Formula(lambda ops, x: (x.squeeze(1), x.squeeze(2), x.squeeze((1, -1))), (1, 3, 1)),
    "select": Formula(lambda ops, x: (x.select(1, 2), x.select(-1, -1))),
    "narrow": Formula(lambda ops, x: (x.narrow(1, 1, 2), x.narrow(-1, -3, 3))),
    "flip": Formula(lambda ops, x: (x.flip(1), ops.flip(x, dims=[2, -1]))),
    "expand": Formula(
        lambda ops, x: (x.expand(-1, 4, -1), x.expand(2, x.size(0), 2, 5)[1]), (1, 5)
    ),
    "expand_to_batch": Formula(lambda ops, x: ops.arange(3.0).expand(x.size(0), -1)),
    "expand_as": Formula(lambda ops, x, y: x.expand_as(y), (1, 3, 1), ROW),
    "broadcast_to": Formula(lambda ops, x: x.broadcast_to((x.size(0), 4, 5)), (1, 5)),
    "repeat": Formula(lambda ops, x: (x.repeat(1, 2, 1, 3), x.repeat(2, 1, 1, 1, 1)[1])),
    "repeat_to_batch": Formula(lambda ops, x: ops.arange(3)[None].repeat(x.size(0), 2)),
    "repeat_interleave": Formula(
        lambda ops, x: (x.repeat_interleave(2, 1), x.repeat_interleave(3, 0).view(-1, 180))
    ),
    "iterate": Formula(lambda ops, x: tuple(x.transpose(0, 1))),
    "swapaxes": Formula(lambda ops, x: x.swapaxes(1, 3).cpu()),
    "tile": Formula(lambda ops, x: (x.tile(2), ops.tile(x, (2, 1, 3)))),
    "len": Formula(lambda ops, x: x * len(x.transpose(0, 1)) + x.is_floating_point()),
}
