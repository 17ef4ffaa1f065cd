from math import inf

from tests.language.case import ROW, F, Formula

CASES = {
    "sum": Formula(lambda ops, x: (x.sum(1), x.sum((-1, 1), True), x.sum(dim=[1, 2, 3]))),
    "sum_of_one": Formula(lambda ops, x: x.sum(1), (1, 3)),
    "sum_of_constant": Formula(
        lambda ops, x: x * ops.arange(4).sum() + ops.ones_like(x).sum(1, True)
    ),
    "mean": Formula(lambda ops, x: (x.mean(2), x.mean((2, 3), keepdim=True))),
    "amax": Formula(lambda ops, x: (x.amax(1), x.amax((1, 3), keepdim=True))),
    "amin": Formula(lambda ops, x: (x.amin(-1), x.amin((1, 2)))),
    "any": Formula(lambda ops, x: (x.any(1), (x > 1).any((2, 3), keepdim=True))),
    "all": Formula(lambda ops, x: (x.all(1), (x > -2).all((2, 3), keepdim=True))),
    "argmax": Formula(lambda ops, x: (x.argmax(1), x.argmax(-1, keepdim=True))),
    "argmin": Formula(lambda ops, x: (x.argmin(1), x.argmin(-1, keepdim=True))),
    "max": Formula(lambda ops, x: (*x.max(1), x.max(dim=-1, keepdim=True).values)),
    "min": Formula(lambda ops, x: (*x.min(1), x.min(dim=-1, keepdim=True).indices)),
    "max_of_two": Formula(lambda ops, x, y: (ops.max(x, y), ops.min(x, y))),
    "max_of_all": Formula(
        lambda ops, x: x * (c := ops.tensor([[1, 5], [-2, 5]])).max() + c.min() + c.argmax()
    ),
    "sort": Formula(
        lambda ops, x: (*x.sort(stable=True), *x.sort(dim=1, descending=True, stable=True))
    ),
    "argsort": Formula(
        lambda ops, x: (x.argsort(stable=True), x.argsort(dim=2, descending=True, stable=True))
    ),
    # Which of equal values PyTorch takes is not defined.
    "topk": Formula(
        lambda ops, x: (*(y := x + ops.arange(5) / 64).topk(2), *y.topk(3, largest=False)),
        finite=True,
    ),
    "topk_values": Formula(
        lambda ops, x: (x.detach().topk(2, 1).values, x.detach().topk(1, 2, False).values)
    ),
    "cumsum": Formula(lambda ops, x: (x.cumsum(1), x.cumsum(-1))),
    "softmax": Formula(lambda ops, x: (x.softmax(1), x.softmax(dim=-1))),
    "log_softmax": Formula(lambda ops, x: (x.log_softmax(2), x.log_softmax(dim=-1))),
    "logsumexp": Formula(lambda ops, x: (x.logsumexp(1), x.logsumexp((2, 3), keepdim=True))),
    "logsumexp_large": Formula(lambda ops, x: (x + 1024).logsumexp(-1) / 1024, loose=True),
    "var": Formula(
        lambda ops, x: (
            x.var(1),
            x.var((2, 3), unbiased=False, keepdim=True),
            x.var(3, correction=2),
        ),
        loose=True,
    ),
    "var_of_one": Formula(
        lambda ops, x: (x.var(1, unbiased=False), x.std(1, unbiased=False)), (1, 3)
    ),
    "std": Formula(lambda ops, x: (x.std(2), x.std(-1, unbiased=False, keepdim=True))),
    "norm": Formula(lambda ops, x: (x.norm(dim=2), x.norm(2, (1, 3), keepdim=True))),
    **{f"norm_{p}": Formula(lambda ops, x, *, p=p: x.norm(p, 2)) for p in (0, 1, 3)},
    **{
        f"norm_{p}": Formula(lambda ops, x, *, p=p: x.norm(p, 2), loose=True)
        for p in (0.5, inf, -inf)
    },
    "normalize": Formula(lambda ops, x: (F(ops).normalize(x), F(ops).normalize(x, 1, 2, eps=0.5))),
    "cosine_similarity": Formula(
        lambda ops, x, y: ops.cosine_similarity(x, y, 2, eps=0.75), loose=True
    ),
    "cosine_similarity_broadcast": Formula(
        lambda ops, x, y: ops.cosine_similarity(x, y), ROW, (1, 1, 5), finite=True
    ),
    "numpy_keywords": Formula(lambda ops, x: (x.sum(axis=1, keepdims=True), ops.amax(x, axis=2))),
    "dtype_keyword": Formula(
        lambda ops, x: (x.detach().sum(1, dtype=ops.long), (x > 0).cumsum(1, dtype=x.dtype)),
        finite=True,
    ),
    "nansum": Formula(lambda ops, x: x.nansum(1)),
    "nanmean": Formula(lambda ops, x: x.nanmean(1, keepdim=True)),
    "count_nonzero": Formula(lambda ops, x: x.count_nonzero((1, 2))),
    "prod": Formula(lambda ops, x: (x.prod(1), x.prod(2, True), x.prod(-1)), loose=True),
    "cumprod": Formula(lambda ops, x: (x.cumprod(1), x.cumprod(-1)), loose=True),
    "median": Formula(lambda ops, x: (*x.median(1), x.median(-1, keepdim=True).values)),
    "var_mean": Formula(
        lambda ops, x: (*ops.var_mean(x, 1), *ops.std_mean(x, 2, correction=0)), finite=True
    ),
}
