"""Which of each shard's rows make up a global batch."""

from collections.abc import Sequence


def rows_taken(sizes: Sequence[int], position: int) -> list[int]:
    """How many of an epoch's first `position` rows come from each shard.

    Each shard takes its share of what the earlier ones left. So the counts never fall as
    `position` grows, they add up to it exactly, and all shards run out together.
    """
    left, counts = sum(sizes), []
    for size in sizes:
        counts.append(position * size // left if size else 0)
        position -= counts[-1]
        left -= size
    return counts
