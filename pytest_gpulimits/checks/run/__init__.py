"""Describe one call of the op as a `Variation`, and make it on a backend, for an `Outcome`."""
