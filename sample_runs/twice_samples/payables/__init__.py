"""An accounts-payable app that has never heard of Twice, and a morning of its work."""
