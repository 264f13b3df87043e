"""What the results of a run must be, and where they differ from that."""
