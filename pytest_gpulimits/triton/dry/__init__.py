"""Run an op, or a whole test, with no GPU: torch pretends to have one, and no launch is made."""
