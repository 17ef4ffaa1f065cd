"""Saving a fit as it goes, and resuming it. docs/clusters.md describes the files."""
