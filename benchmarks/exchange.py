"""The gradient channel alone, on loopback, with workers that compute nothing.

python -m benchmarks.exchange [latency] [scale] [large] [projection]

Each measurement has a fresh driver process. The workers are threads of two other processes, so the
driver's processor time and memory are its own. Linux only, since it reads /proc.
The projection is a model, whose one measured figure is the time of a hop.
"""

import argparse
import contextlib
import dataclasses
import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from sparkdl.exchange import Buffers, Hub, Invitation, Link, Message, Total
from sparkdl.exchange.topology import edges_of

SPAWN = multiprocessing.get_context("spawn")
WORKER_PROCESSES = 2
SMALL = 235_146  # the parameters of a 784-256-128-10 perceptron
DELAY = 1e-4  # seconds on the wire for each hop, assumed
# For a worker of one core with 32 rows, all assumed: the dense parameters, the seconds of a step at
# 70 GFLOP/s, and the bytes of a table's rows that it fetches.
PROJECTED = {
    "ResNet-50": (25_557_032, 32 * 24.6e9 / 70e9, 0),
    "MiniLM": (10_800_000, 32 * 0.9e9 / 70e9, 200 * 384 * 4),
}
COLUMNS = (
    "| Parameters | Workers | Transport | Hops | Driver's bytes | Frames | Driver's CPU, ms "
    "| Fast round, ms | Median round, ms | Hub's memory, MB | Open files |\n" + "|---" * 11 + "|"
)


@dataclasses.dataclass(frozen=True)
class Case:
    parameters: int
    workers: int
    transport: str  # "shared", "direct" or "tree", the last two with or without " tls"
    rounds: int


SUITES = {
    "latency": [Case(SMALL, 2, each, 1000) for each in ("shared", "direct", "direct tls")],
    "scale": [
        Case(SMALL, workers, transport, 30)
        for transport in ("direct", "tree")
        for workers in (4, 16, 64)
    ],
    "large": [
        Case(10**7, workers, transport, 3)
        for transport in ("direct", "tree")
        for workers in (4, 32)
    ],
}


def work(invitation: Invitation, rank: int) -> None:
    with Link(invitation, rank) as link:
        link.gradient[:] = rank + 1
        while link.receive():
            link.begin(64.0)
            link.add(Total(np.array([0.5, 64.0]), {}, (0.0, 0.0)))


def host_workers(invitation: Invitation, ranks: range) -> None:
    threads = [threading.Thread(target=work, args=(invitation, rank)) for rank in ranks]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@contextlib.contextmanager
def running(case: Case) -> Iterator[Hub]:
    size = case.parameters
    with Hub(
        dense(size),
        case.workers,
        host="127.0.0.1",
        bind="127.0.0.1",
        tls="tls" in case.transport,
        timeout=60,
        shared_memory=case.transport == "shared",
        aggregation="sharded" if "tree" in case.transport else "direct",
    ) as hub:
        hub.weights[:] = 1
        invitation = hub.launch(case.workers)
        shares = [range(first, case.workers, WORKER_PROCESSES) for first in range(WORKER_PROCESSES)]
        processes = [SPAWN.Process(target=host_workers, args=(invitation, each)) for each in shares]
        for process in processes:
            process.start()
        hub.admit(lambda: None, 120)
        yield hub
        hub.finish()
        for process in processes:
            process.join()


def timed_round(hub: Hub) -> float:
    start = time.perf_counter()
    hub.sum(Message({"step": 1}))
    return time.perf_counter() - start


def counters(hub: Hub) -> tuple[float, float, float]:
    sent, received, frames = hub.traffic()
    return sent + received, frames, time.process_time()


def dense(size: int) -> Buffers:
    return Buffers("float32", size, size, ((0, size),))


def hops(workers: int, tree: bool) -> int:
    """The longest chain of edges in a round: down to a worker, and from there up to the driver."""
    edges = edges_of(workers, tree)
    feeder = {edge.sender: edge.receiver for edge in edges if edge.feeds}

    def depth(rank: int | None) -> int:
        return 0 if rank is None else 1 + depth(feeder[rank])

    return max(depth(x.sender) + 1 + depth(x.receiver) for x in edges if len(x.workers) == 1)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure(case: Case) -> str:
    """A line of the table. A fast round is the tenth percentile."""
    imported = resident_bytes()
    with running(case) as hub:
        timed_round(hub)
        if not (hub.gradient == case.workers * (case.workers + 1) // 2).all():
            raise SystemExit(f"{case}: wrong sum")
        before = counters(hub)
        fast, median = np.percentile([timed_round(hub) for _ in range(case.rounds)], [10, 50])
        moved, messages, processor = (
            (now - then) / case.rounds for now, then in zip(counters(hub), before, strict=True)
        )
        grown, files = resident_bytes() - imported, len(os.listdir("/proc/self/fd"))
    return (
        f"| {case.parameters:,} | {case.workers} | {case.transport} "
        f"| {hops(case.workers, 'tree' in case.transport)} | {moved:,.0f} "
        f"| {messages:.0f} | {processor * 1e3:.2f} | {fast * 1e3:.2f} | {median * 1e3:.2f} "
        f"| {grown / 1e6:.1f} | {files} |"
    )


def hop_seconds() -> float:
    """The workers' processor time for each edge and direction, in a round of 64 light workers."""
    before, rounds = os.times(), (10, 160)
    spent = []
    for count in rounds:
        with running(Case(16, 64, "tree", count)) as hub:
            for _ in range(count):
                timed_round(hub)
        after = os.times()
        spent.append(sum(after[2:4]) - sum(before[2:4]))
        before = after
    return (spent[1] - spent[0]) / (rounds[1] - rounds[0]) / (64 + len(edges_of(64, True)))


def project() -> None:
    """docs/exchange.md has the formula."""
    hop = hop_seconds()
    print(f"\nA model. A hop took {hop * 1e3:.2f} ms of a core.\n")
    print("| Network | Gbit/s | 8 workers | 64 workers | 512 workers |\n" + "|---" * 5 + "|")
    for name, model in PROJECTED.items():
        for gbits in (1, 10):
            cells = [f"{efficiency(*model, n, gbits * 1e9 / 8, hop):.0%}" for n in (8, 64, 512)]
            print(f"| {name} | {gbits} | {' | '.join(cells)} |")


def efficiency(
    parameters: int, compute: float, fetched: int, workers: int, rate: float, hop: float
) -> float:
    first = dense(parameters).slices(fine=True)[0].gradient
    gradient, one_slice = 4 * parameters / rate, 4 * (first.stop - first.start) / rate
    chain = hops(workers, True) * (2 * one_slice + hop + DELAY)
    step = workers * fetched / rate + compute / 3 + max(2 * compute / 3, 4 * gradient) + chain
    return compute / step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*SUITES, "projection"]
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(known)}; all by default")
    names = parser.parse_args().suites or known
    if unknown := set(names) - set(known):
        parser.error(f"expected suites among {', '.join(known)}, got {', '.join(unknown)}")
    for name in names:
        if name == "projection":
            project()
            continue
        print(f"\n{name}, for one round:\n\n{COLUMNS}")
        for case in SUITES[name]:
            with ProcessPoolExecutor(1, SPAWN) as driver:
                print(driver.submit(measure, case).result(), flush=True)


if __name__ == "__main__":
    main()
