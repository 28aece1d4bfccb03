"""Payments by what they were for, from history, the journal and the exports together."""
