"""Poisoned and hollow arrays, and their comparison on the device."""
