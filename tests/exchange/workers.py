"""A hub on loopback with its workers on threads, and the plain sum to compare with."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sparkdl.exchange import Buffers, Hub, Link, Message, Table, Total

# A dense span, a table that is fetched, a gap of statistics, a dense span of several slices,
# a table that workers hold, and a frozen tail with a table in it.
FETCHED, HELD = Table((107, 4110), 1000, 4), Table((74_121, 74_151), 30, 1)
BUFFERS = Buffers(
    "float32",
    size=80_000,
    changing=74_160,
    dense=((0, 107), (4120, 74_121)),
    tables={"fetched": FETCHED, "held": HELD},
    fetched={"fetched": FETCHED, "frozen": Table((75_000, 76_000), 500, 2)},
)

TRANSPORTS = {
    "tcp": {},
    "tls": {"tls": True},
    "shared": {"shared_memory": True},
    "tree": {"aggregation": "sharded"},
    "tree-tls": {"aggregation": "sharded", "tls": True},
    "tree-shared": {"aggregation": "sharded", "shared_memory": True},
}


def dense_buffers(size):
    return Buffers("float32", size, size, ((0, size),))


def open_hub(shards, buffers=BUFFERS, **options):
    defaults = {
        "host": "127.0.0.1",
        "bind": "127.0.0.1",
        "tls": False,
        "timeout": 20.0,
        "shared_memory": False,
        "aggregation": "direct",
    }
    return Hub(buffers, shards, **defaults | options)


def draw(buffers, shard, seed):
    """A gradient of such mixed magnitudes that another order of adding gives other bits."""
    random = np.random.default_rng([shard, seed])

    def values(*shape, dtype=buffers.dtype):
        drawn = random.normal(size=shape) * 10.0 ** random.integers(-3, 4, shape)
        return np.where(random.random(shape) < 0.1, -0.0, drawn).astype(dtype)

    rows = {}
    for name, table in buffers.tables.items():
        indices = np.unique(random.integers(0, 30, random.integers(0, 20)))
        rows[name] = indices, values(len(indices), table.width)
    return values(buffers.gradient_size), Total(values(5, dtype=float), rows, (shard, 1.0))


def tree_sum(values):
    """None stands for a shard that adds nothing."""
    if len(values) == 1:
        return values[0]
    middle = (len(values) + 1) // 2
    halves = [x for x in map(tree_sum, (values[:middle], values[middle:])) if x is not None]
    return halves[0] + halves[1] if halves[1:] else next(iter(halves), None)


def dense_of(array, buffers=BUFFERS):
    return np.concatenate([array[:0], *(array[start:stop] for start, stop in buffers.dense)])


def assert_sum(hub, total, seed=0, idle=(), buffers=BUFFERS):
    """The hub and `total` hold, to the bit, the sum in the order of the tree."""
    shards = range(hub.runs[-1].stop)
    drawn = [None if shard in idle else draw(buffers, shard, seed) for shard in shards]
    dense = tree_sum([each and each[0] for each in drawn])
    assert dense_of(hub.gradient, buffers).tobytes() == dense.tobytes()
    assert total.tally.tobytes() == tree_sum([x and x[1].tally for x in drawn]).tobytes()
    for name, table in buffers.tables.items():
        by_row = [dict(zip(*each[1].rows[name], strict=True)) if each else {} for each in drawn]
        touched = sorted(set().union(*by_row))
        indices, values = total.rows[name]
        assert indices.tolist() == touched
        assert values.shape == (len(touched), table.width)
        sums = [tree_sum([each.get(row) for each in by_row]) for row in touched]
        assert values.tobytes() == b"".join(each.tobytes() for each in sums)


def answer(link, request, buffers=BUFFERS):
    """Add the gradient of the request's seed, unless idle. Show other requests the weights."""
    if not link.summing:
        link.reply([Message({"shard": x}, {"weights": link.weights}) for x in link.shards])
    for shard in link.shards if link.summing else ():
        gradient, total = draw(buffers, shard, request.note.get("seed", 0))
        if shard in request.note.get("idle", ()):
            gradient, total = -0.0, Total(np.zeros(0), {}, (0, 0))
        link.begin(total.tally[0] if len(total.tally) else 0.0)
        link.gradient[:] = gradient
        link.add(total)


def serve(invitation, rank):
    with Link(invitation, rank) as link:
        while request := link.receive():
            answer(link, request, invitation.buffers)


def step(hub, seed=0, update=None, **note):
    return hub.sum(Message({"seed": seed, **note}), update)


def check_step(hub, seed=0):
    assert_sum(hub, step(hub, seed), seed)


def weights_seen(hub, weights=True):
    return [reply.arrays["weights"] for reply in hub.gather(Message({}), weights=weights)]


def copy_of(weights, buffers=BUFFERS):
    return np.delete(weights, [i for x in buffers.fetched.values() for i in range(*x.span)])


@contextlib.contextmanager
def launched(hub, workers, special=None, check=lambda: None):
    """Launch and admit a thread for each rank: `special[rank]`, or else `serve`.

    Yields the invitation and the threads' futures, all of which are done afterwards.
    """
    invitation = hub.launch(workers)
    with ThreadPoolExecutor(workers) as pool:
        futures = [
            pool.submit((special or {}).get(rank, serve), invitation, rank)
            for rank in range(workers)
        ]
        try:
            hub.admit(check, 20)
            yield invitation, futures
        finally:
            hub.finish()
