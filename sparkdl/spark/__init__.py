"""Everything that touches Spark: sessions, sources, the training stage and Spark ML."""
