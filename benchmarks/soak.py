"""Seeded random faults on local-cluster: is the result the same, and what does each one cost?

    python -m benchmarks.soak [--faults 200] [--seed 0] [--aggregation direct]

The fit is elastic. Each executor that is killed or decommissioned is followed by one that arrives.
A fault's cost is the time from then until training is two steps further than it was.
"""

import argparse
import json
import operator
import os
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from unittest import mock

from sparkdl._storage import Folder
from sparkdl.exchange import Hub
from sparkdl.spark import scout, sizing
from tests.checkpoints.run import PER_EPOCH
from tests.recovery import faults
from tests.recovery.application import TWO_EXECUTORS, Application
from tests.recovery.run import train

STEPS_PER_FAULT, SHARDS = 20, 4
# What happens and when, with its share of 50 faults. A kill in a relaunch needs one before it.
MIX = {
    (faults.kill_worker, "between steps"): 21,
    (faults.kill_worker, "in a checkpoint"): 8,
    (faults.kill_worker, "and again in the relaunch"): 4,
    (faults.kill_executor, "between steps"): 2,
    (faults.kill_executor, "in a checkpoint"): 1,
    (faults.decommission_executor, "between steps"): 3,
    (faults.kill_driver, "in a checkpoint"): 1,
}
DEPARTURES = (faults.kill_executor, faults.decommission_executor)


def executor_arrives():
    """The master starts it by itself. Training only has to wait long enough."""
    time.sleep(sizing.LOOK_SECONDS)


def plan(count, seed):
    """The fault and its moment, by step."""
    draw = random.Random(seed)
    kinds = [kind for kind, share in MIX.items() for _ in range(round(share * count / 50))]
    draw.shuffle(kinds)
    arrival = (executor_arrives, "between steps")
    kinds = [each for kind in kinds for each in (kind, arrival)[: 1 + (kind[0] in DEPARTURES)]]
    return {(i + 1) * STEPS_PER_FAULT + draw.randrange(10): kind for i, kind in enumerate(kinds)}


def train_under_fire(spark, due, diary, **settings):
    """Runs on the driver. Each fault and each step is a line of `diary`, which outlives it."""
    armed, write, admit, reached, hubs = {}, Folder.write, Hub.admit, [0], []

    def note(**event):
        with diary.open("a") as file:
            print(json.dumps(event | {"step": reached[0], "time": time.time()}), file=file)

    def strike(planned):
        fault, moment = due[planned]
        while fault is executor_arrives and len(hubs[-1].runs) + hubs[-1].standbys < 2:
            time.sleep(0.1)
        note(planned=planned, kind=f"{fault.__name__.replace('_', ' ')}, {moment}")
        fault()
        if fault is faults.decommission_executor:
            time.sleep(3 * scout.POLL_SECONDS)

    def on_step(record):
        reached[0] = record.step
        note()
        if due.get(record.step + 1, [None])[0] is executor_arrives:
            time.sleep(sizing.LOOK_SECONDS)  # so that the next step asks for a slot
        if record.step in due:
            moment = due[record.step][1]
            armed[moment] = record.step
            if moment != "in a checkpoint":
                strike(record.step)

    def write_under_fire(folder, name, data):
        if name.startswith("step-") and name.endswith(".json") and "in a checkpoint" in armed:
            strike(armed.pop("in a checkpoint"))  # after the arrays, and before their manifest
        write(folder, name, data)

    def admit_under_fire(hub, *arguments, **named):
        admit(hub, *arguments, **named)
        hubs.append(hub)
        if armed.pop("and again in the relaunch", None):
            note(again=True)
            faults.kill_worker()

    with (
        mock.patch.object(Folder, "write", write_under_fire),
        mock.patch.object(Hub, "admit", admit_under_fire),
    ):
        return train(spark, on_step=on_step, **settings)


def events_in(diary):
    return [json.loads(line) for line in diary.read_text().splitlines()]


def report(events):
    costs = defaultdict(list)
    for i, kill in enumerate(events):
        if "kind" in kill:
            recovered = next(each for each in events[i:] if each["step"] >= kill["step"] + 2)
            costs[kill["kind"]].append(recovered["time"] - kill["time"])
    print("| Fault | Times | Median, s | Longest, s |\n|---|---|---|---|")
    for kind, lost in sorted(costs.items(), reverse=True):
        print(f"| {kind} | {len(lost)} | {statistics.median(lost):.1f} | {max(lost):.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--aggregation", choices=("direct", "sharded"), default="direct")
    options = parser.parse_args()
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}

    due = planned = plan(options.faults, options.seed)
    epochs = (max(due) + STEPS_PER_FAULT) // PER_EPOCH
    settings = {"epochs": epochs, "aggregation": options.aggregation, "shards": SHARDS}
    with (
        tempfile.TemporaryDirectory() as folder,
        Application(folder, TWO_EXECUTORS, {"spark.decommission.enabled": "true"}) as cluster,
    ):
        expected, _ = cluster.call(train, workers=1, **settings)
        settings["cluster"] = {"max_workers": 2}
        diary, result = Path(folder, "diary"), None
        settings |= {"checkpoint_dir": Path(folder, "checkpoints"), "checkpoint_every": 1}
        while result is None:
            try:
                result, recoveries = cluster.call(
                    train_under_fire, due, diary, patience=None, **settings
                )
            except BrokenProcessPool:
                done = {event.get("planned") for event in events_in(diary)}
                due = {step: kind for step, kind in due.items() if step not in done}
        events = events_in(diary)

    report(events)
    dealt = sum("kind" in event or "again" in event for event in events)
    verdict = "bit-identical" if result == expected else "DIFFERENT"
    sizes = [2, *(each["tasks"] for each in recoveries)]
    grew, shrank = (sum(map(order, sizes, sizes[1:])) for order in (operator.lt, operator.gt))
    print(f"\n{dealt} faults, {len(recoveries)} relaunches; it grew {grew} times, shrank {shrank}")
    print(f"weights and history are {verdict}")
    print(f"load average {os.getloadavg()[2]:.1f} on {os.cpu_count()} cores")
    return result != expected or dealt < len(planned)


if __name__ == "__main__":
    sys.exit(main())
