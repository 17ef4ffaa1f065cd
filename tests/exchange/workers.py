"""A hub on loopback with its workers on threads, and the plain sum to compare with."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sparkdl.exchange import Buffers, Hub, Link, Message, Segment

# Two dense segments that touch, a table, a gap of statistics, a dense segment of several slices,
# a second table and a frozen tail.
SEGMENTS = (
    Segment(0, 100),
    Segment(100, 7),
    Segment(107, 4000, row_width=4),
    Segment(4120, 70_001),
    Segment(74_121, 30, row_width=1),
)
BUFFERS = Buffers("float32", 80_000, SEGMENTS, changing=74_160)

TRANSPORTS = {
    "tcp": {},
    "tls": {"tls": True},
    "shared": {"shared_memory": True},
    "sharded": {"aggregation": "sharded"},
    "sharded-tls": {"aggregation": "sharded", "tls": True},
}


def open_hub(workers, buffers=BUFFERS, **options):
    defaults = {
        "host": "127.0.0.1",
        "bind": "127.0.0.1",
        "tls": False,
        "timeout": 20.0,
        "shared_memory": False,
        "aggregation": "direct",
    }
    return Hub(buffers, workers, **defaults | options)


def draw(buffers, rank, seed):
    """A gradient of such mixed magnitudes that another order of adding gives other bits."""
    random = np.random.default_rng([rank, seed])

    def values(*shape):
        drawn = random.normal(size=shape) * 10.0 ** random.integers(-3, 4, shape)
        return np.where(random.random(shape) < 0.1, -0.0, drawn).astype(buffers.dtype)

    rows = {}
    for index, table in buffers.tables.items():
        indices = np.unique(random.integers(0, 30, random.integers(0, 20)))
        rows[index] = indices, values(len(indices), table.row_width)
    return values(buffers.changing), rows


def assert_sum(hub, ranks, seed, buffers=BUFFERS):
    """The hub holds, to the bit, the sum over `ranks` in order."""
    drawn = [draw(buffers, rank, seed) for rank in ranks]
    total = drawn[0][0] if drawn else np.zeros(buffers.changing, buffers.dtype)
    for dense, _ in drawn[1:]:
        total = total + dense
    for index, segment in enumerate(buffers.segments):
        if not segment.row_width:
            part = slice(segment.offset, segment.stop)
            assert hub.gradient[part].tobytes() == total[part].tobytes()
            continue
        table = {}
        for _, rows in drawn:
            for row, values in zip(*rows[index], strict=True):
                table[row] = table[row] + values if row in table else values
        indices, values = hub.rows[index]
        assert indices.tolist() == sorted(table)
        assert values.shape == (len(table), segment.row_width)
        assert values.tobytes() == b"".join(table[row].tobytes() for row in sorted(table))


def answer(link, request, rank, buffers=BUFFERS):
    """Add the gradient of the request's seed, unless idle, and show the weights."""
    link.gradient[:], rows = draw(buffers, rank, request.note.get("seed", 0))
    adds = rank not in request.note.get("idle", ())
    link.reply(Message({"rank": rank}, {"weights": link.weights}), gradient=adds, rows=rows)


def serve(invitation, rank):
    with Link(invitation, rank) as link:
        while request := link.receive():
            answer(link, request, rank, invitation.buffers)


def step(hub, seed=0, **note):
    return hub.round(Message({"seed": seed, **note}), weights=True, summing=True)


@contextlib.contextmanager
def launched(hub, special=None, check=lambda: None):
    """Launch and admit a thread for each rank: `special[rank]`, or else `serve`.

    Yields the invitation and the threads' futures, all of which are done afterwards.
    """
    invitation = hub.launch()
    with ThreadPoolExecutor(invitation.workers) as pool:
        futures = [
            pool.submit((special or {}).get(rank, serve), invitation, rank)
            for rank in range(invitation.workers)
        ]
        try:
            hub.admit(check, 20)
            yield invitation, futures
        finally:
            hub.finish()
