"""Audit LangGraph runs: what ran twice, why, and what it cost."""
