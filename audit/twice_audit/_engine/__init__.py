"""The pipeline of an audit, and the processes that share it."""
