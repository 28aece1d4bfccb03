"""The command line, pages, charts and reports. Not a public API."""
