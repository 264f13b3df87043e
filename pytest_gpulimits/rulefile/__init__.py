"""The parts of a rule file that need no pytest: reading it, matching ids, and updating it."""
