"""The face for what is new: findings that a baseline lacks, or that people were not yet told of."""
