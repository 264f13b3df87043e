"""Decide the vram rules that suit the peaks in run records. Nothing here sees a file's text."""
