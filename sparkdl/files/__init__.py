"""Users' files as Arrow columns. The same code runs on executors, and in process with no JVM."""
