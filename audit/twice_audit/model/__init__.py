"""Frozen, typed records: all that passes between sources, the join, rules and pages."""
