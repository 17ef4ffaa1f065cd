from tests.ml.connect import spark

__all__ = ["spark"]
