"""A run's record: write it, merge several, and render the result."""
