"""Spark ML's estimators and models, as a thin layer over `fit` and scoring."""
