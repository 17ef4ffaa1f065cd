"""One file for each family in kernels/operators/, found by listing this folder."""
