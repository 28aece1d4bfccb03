"""Record what a LangGraph app runs and sends."""
