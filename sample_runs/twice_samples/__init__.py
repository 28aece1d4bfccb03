"""Sample graphs and a loopback payment provider. Not a public API."""
