import numpy as np

from tests.language.case import Formula

CASES = {
    "float": Formula(lambda ops, x: ((x > 0).float(), (x > 0).double())),
    "long": Formula(lambda ops, x: (x.long(), x.int()), finite=True),
    "bool": Formula(lambda ops, x: x.bool()),
    "to": Formula(
        lambda ops, x, y: (
            x.to(ops.long),
            x.to(dtype=ops.bool),
            x.to(y),
            x.to(x.device),
            x.to(y.dtype),
        ),
        finite=True,
    ),
    "type_as": Formula(lambda ops, x, y: x.type_as(y), finite=True),
    "detach": Formula(lambda ops, x: x.detach() * x + x.exp().detach()),
    "straight_through": Formula(lambda ops, x: x + (x.round() - x).detach()),
    "finfo": Formula(lambda ops, x: x.masked_fill(x < 0, ops.finfo(x.dtype).min)),
    "tensor": Formula(
        lambda ops, x: (
            x * ops.tensor(2),
            x * ops.tensor([True]),
            x * ops.tensor([2.5], dtype=ops.long),
        )
    ),
    "arange": Formula(
        lambda ops, x: (x + ops.arange(5), x + ops.arange(9, 0, -2), x + ops.arange(0, 1.25, 0.25))
    ),
    "linspace": Formula(lambda ops, x: x + ops.linspace(-1, 2, 5)),
    "eye": Formula(lambda ops, x: (x + ops.eye(3, 5), x[..., :3] * ops.eye(3, dtype=ops.bool))),
    "full": Formula(lambda ops, x: (x * ops.full((3, 1), 2), ops.full((x.size(0), 2), 0.5))),
    "zeros": Formula(lambda ops, x: (x + ops.zeros(3, 5), ops.zeros(x.shape, dtype=ops.long))),
    "ones": Formula(lambda ops, x: (x + ops.ones((5,)), ops.ones(x.size(0), 2, device=x.device))),
    "new_zeros": Formula(lambda ops, x: x.new_zeros(x.size(0), 2)),
    "new_ones": Formula(lambda ops, x: x.new_ones((x.size(0), 2))),
    "full_like": Formula(
        lambda ops, x: (ops.full_like(x, 2.5), ops.full_like(x, 3, dtype=ops.long))
    ),
    "zeros_like": Formula(lambda ops, x: ops.zeros_like(x)),
    "ones_like": Formula(lambda ops, x: ops.ones_like(x)),
    # The numbers differ from PyTorch's. Their distribution has tests of its own.
    "rand": Formula(lambda ops, x: (ops.rand_like(x).floor(), ops.rand(x.size(0), 2).floor())),
    "randn": Formula(
        lambda ops, x: (ops.randn_like(x).abs() < 7, ops.randn(x.size(0), 2).abs() < 7)
    ),
    "type": Formula(lambda ops, x: x.type(ops.long), finite=True),
    "from_numpy": Formula(lambda ops, x: x * ops.from_numpy(np.arange(5))),
    "new_full": Formula(lambda ops, x: x.new_full((x.size(0), 2), 2.5) + x.new_tensor([1.5, 0])),
    "tril_indices": Formula(lambda ops, x: x[(..., *ops.tril_indices(3, 5, -1))]),
    "triu_indices": Formula(lambda ops, x: x[(..., *ops.triu_indices(3, 5, offset=1))]),
    "meshgrid": Formula(
        lambda ops, x: x * ops.sub(*ops.meshgrid(ops.arange(3), ops.arange(5), indexing="ij"))
    ),
    "meshgrid_xy": Formula(
        lambda ops, x: x * ops.sub(*ops.meshgrid([ops.arange(5), ops.arange(3)], indexing="xy"))
    ),
    "bernoulli": Formula(lambda ops, x: ops.bernoulli((x > 0).float())),
}
