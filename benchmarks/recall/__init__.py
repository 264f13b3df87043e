"""How many of the bugs that kernel libraries have fixed `gpu_check.limits` finds."""
