"""What the recorder and the audit must agree on. Not a public API."""
