"""All that touches LangGraph's private API."""
