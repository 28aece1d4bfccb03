"""The index: the audit's conclusions in SQLite, derived from the evidence."""
