"""Packs: evidence, settings and conclusions in one file that a stranger can check."""
