"""The one error that an audit raises."""


class AuditError(Exception):
    """Evidence or settings that cannot be used. The message is one line: cause, then way out."""
