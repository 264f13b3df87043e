"""Poisoned arrays, and their comparison on the device."""
