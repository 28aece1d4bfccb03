"""Readers of evidence. Each parses at the edge into records, and changes no byte."""
