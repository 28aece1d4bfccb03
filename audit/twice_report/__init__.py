"""All that people read of an audit, with no Streamlit or Rich. Not a public API."""
