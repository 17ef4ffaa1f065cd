"""Which of each shard's rows make up a global batch."""

from collections.abc import Sequence


def rows_taken(sizes: Sequence[int], rank: int, position: int) -> int:
    """How many of an epoch's first `position` rows come from shard `rank`.

    Each shard takes its share of what the earlier ones left. So the counts never fall as
    `position` grows, they add up to it exactly, and all shards run out together.
    """
    left = sum(sizes)
    for size in sizes[:rank]:
        position -= position * size // left if size else 0
        left -= size
    return position * sizes[rank] // left if left else 0
