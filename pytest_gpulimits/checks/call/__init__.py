"""The example call: its arguments, their names, and which of their axes may grow together."""
