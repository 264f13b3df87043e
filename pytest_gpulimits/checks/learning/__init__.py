"""Learn how the op behaves from small runs, which the probes then build on."""
