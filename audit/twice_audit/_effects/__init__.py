"""Which requests are one effect, and how many times it happened."""
