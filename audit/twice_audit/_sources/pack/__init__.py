"""A pack as a file: its zip and its manifest."""
