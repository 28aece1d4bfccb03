"""`twice collect`: spans and journals that arrive over HTTP, written into a case."""
