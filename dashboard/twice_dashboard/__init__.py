"""The Streamlit dashboard. Not a public API."""
