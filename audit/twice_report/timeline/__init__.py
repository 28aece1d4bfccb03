"""A thread laid out in time and as a graph, as plain data for terminals, pages and reports."""
