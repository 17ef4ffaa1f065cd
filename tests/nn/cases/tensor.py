from tests.nn.case import Case, between, formula, network, ops

ROW = (4, 3, 5)

CASES = [
    Case(formula(lambda a, b: (a + b, a - b, a * b, a / b)), ROW, between(ROW, 1, 2)),
    Case(formula(lambda x: (x + 2, x - 2, x * 0.3, x / 3, -x)), ROW),
    Case(formula(lambda x: (2 + x, 2 - x, 0.3 * x, 3 / x)), between(ROW, 1, 2)),
    Case(formula(lambda x: (x + x, x * x, x - x, x, x)), ROW),
    Case(formula(lambda a, b: (a + b).relu()), ROW, (4, 1, 1)),
    Case(formula(lambda x: (x.relu(), x.sigmoid(), x.tanh())), ROW),
    Case(formula(lambda x: (x.sum(1), x.sum((-1, 1), True), x.sum([1, 2, 3]))), ROW),
    Case(formula(lambda x: (x.mean(2), x.mean((2, 3), keepdim=True))), ROW),
    Case(formula(lambda x: (x.reshape(-1, 12, 5), x.view(x.size(0), -1))), ROW),
    Case(formula(lambda x: x.reshape(x.shape[0] * 4, -1).tanh().reshape((x.size(0), 6, -1))), ROW),
    Case(formula(lambda x: x.flatten(0, 1).sum(1).view(-1, x.size()[1], x.dim() + 1)), ROW),
    Case(formula(lambda x: (x.permute(0, 3, 1, 2), x.permute((0, -1, 2, 1)).flatten(1))), ROW),
    Case(formula(lambda x: x.transpose(0, 2).contiguous().tanh().transpose(2, 0)), ROW),
    Case(formula(lambda x: (x.unsqueeze(1), x.unsqueeze(-1), x.unsqueeze(0)[0])), ROW),
    Case(formula(lambda x: (x.squeeze(), x.squeeze(1), x.squeeze(2))), (1, 3, 1)),
    Case(formula(lambda x: x.chunk(3, dim=-1)), ROW),
    Case(formula(lambda x: (x[:, 1], x[..., -1], x[:, 1:3, None, ::2], x[:, -3:, ..., 1::9])), ROW),
    Case(formula(lambda x: tuple(x.transpose(0, 1))), ROW),
    Case(lambda nn: network(nn, lambda a, b: ops(nn).cat([a, b, a], 1)), ROW, (2, 3, 5)),
    Case(lambda nn: network(nn, lambda a, b: ops(nn).cat((a, b), dim=-1)), ROW, (4, 3, 1)),
    Case(lambda nn: network(nn, lambda a, b: ops(nn).stack([a, b], 2)), ROW, ROW),
]
