"""The join of one thread's spans with its history."""
