"""Whether each effect had the approval that a policy asks for. Each thread stands alone."""
