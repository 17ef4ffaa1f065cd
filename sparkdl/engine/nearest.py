"""Each query's items of highest inner product, among items that come a block at a time."""

import numpy as np

from sparkdl import _kernels
from sparkdl._memory import aligned_empty
from sparkdl.engine.cpu import instruction_set
from sparkdl.graph import Array

NOBODY = -1


class Nearest:
    """`scores` and `places` are (queries, k), best first. A place counts the items as they were
    added, and the earlier wins a tie. It is `NOBODY` where a query has had too few items."""

    def __init__(self, queries: Array, k: int, threads: int) -> None:
        self._queries, self._threads = np.ascontiguousarray(queries), threads
        self.scores = np.full((len(queries), k), -np.inf, queries.dtype)
        self.places = np.full((len(queries), k), NOBODY, np.int64)
        self.count = 0

    def add(self, items: Array, excluded: tuple[Array, Array]) -> None:
        """`excluded` has the queries, and the rows of `items`, of the pairs to leave out."""
        pairs = np.sort(excluded[0].astype(np.int64) * len(items) + excluded[1])
        program = _kernels.Program(instruction_set(), self.scores.dtype, self._threads)
        program.add(
            "top_k",
            queries=self._queries,
            items=np.ascontiguousarray(items),
            scores=self.scores,
            places=self.places,
            first=self.count,
            excluded=pairs if len(pairs) else None,
        )
        program.run(aligned_empty(program.scratch_bytes, np.uint8))
        self.count += len(items)
