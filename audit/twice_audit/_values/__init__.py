"""Saved values part by part: how two differ, and where one came from."""
