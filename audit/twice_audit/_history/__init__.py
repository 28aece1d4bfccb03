"""What a thread's checkpoints say, worked out with none of the app's code."""
