"""Measurements on a real GPU. `python -m benchmarks` prints them as Markdown."""
