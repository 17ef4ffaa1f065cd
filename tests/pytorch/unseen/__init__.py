"""Architectures in rounds of ten, each round chosen before any of its ten was tried."""
