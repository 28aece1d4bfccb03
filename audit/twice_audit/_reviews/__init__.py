"""Reviews: kept in a file of their own, and laid over the audit when it is read."""
