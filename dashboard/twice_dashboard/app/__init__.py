"""The dashboard's server, its frame, and the parts that pages are made of."""
