"""The three checks. Each chooses the probes for an engine to drive, and raises no verdict."""
