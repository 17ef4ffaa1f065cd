"""Spark ML's estimators and models, as a thin layer over training and scoring."""
