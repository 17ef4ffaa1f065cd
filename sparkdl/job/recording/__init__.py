"""Filling a run directory while its fit runs, off the thread that trains."""
