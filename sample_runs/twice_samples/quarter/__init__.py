"""A quarter of support conversations from an app that never had Twice, with its exports."""
