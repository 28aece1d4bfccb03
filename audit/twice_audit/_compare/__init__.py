"""Two threads step by step and value by value, and two sets of threads by rule."""
