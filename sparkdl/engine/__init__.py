"""Passes over a graph, the memory plan, and running a plan."""
