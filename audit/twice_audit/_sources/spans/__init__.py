"""Spans from files: Twice's own journals, and what other tracers and collectors have written."""
