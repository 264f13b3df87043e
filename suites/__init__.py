"""Regression suites for the bundled kernels: `pytest --pyargs gpulimits_suites`."""
