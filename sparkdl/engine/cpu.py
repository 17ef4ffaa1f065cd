"""What this process runs kernels with: an instruction set and cores."""

import os

from sparkdl import _kernels
from sparkdl.engine.quota import cpu_quota


def instruction_set() -> str:
    """The best set that this CPU runs, unless `SPARKDL_ISA` forces another."""
    usable = _kernels.instruction_sets()
    forced = os.environ.get("SPARKDL_ISA")
    if not forced:
        return usable[0]
    if forced not in usable:
        raise ValueError(
            f"SPARKDL_ISA: expected a set that this CPU runs ({', '.join(usable)}), got {forced!r}"
        )
    return forced


def has_bf16() -> bool:
    return instruction_set() == "avx512" and _kernels.has_bf16()


def allowed_cores() -> int:
    """The cores that this process may run on, or fewer if its container has a CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, (cores, cpu_quota())), default=1)


def usable_cores() -> int:
    """The cores to compute on: those allowed, or fewer if `OMP_NUM_THREADS` says so."""
    cores, limit = allowed_cores(), os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores
