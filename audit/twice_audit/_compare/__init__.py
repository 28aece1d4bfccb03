"""Two threads step by step, and two sets of threads by rule. All is pure: records in and out."""
