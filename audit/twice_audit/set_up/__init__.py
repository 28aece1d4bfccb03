"""The face for setting a case up with no terminal: its folder, its files and its settings."""
