"""The workers: what each is told, what it computes, and the pool that the driver asks."""
