"""The one training loop, for Spark and for this process alike, and its records."""
