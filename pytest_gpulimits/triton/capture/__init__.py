"""Intercept the Triton launches that an op makes, on a GPU or in a dry run."""
