"""What the jobs do: read a configuration, then train, evaluate or predict in a run directory."""
