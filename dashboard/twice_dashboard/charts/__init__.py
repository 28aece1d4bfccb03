"""Charts: each is a function from records to a figure."""
