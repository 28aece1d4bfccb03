"""The one kind of error that an audit raises."""

from msgspec import Struct


class Question(Struct, frozen=True):
    """What a person must say about a provider's log before it can be read."""

    # Of the log, or of a file inside it.
    path: str
    setting: str
    text: str
    # Each value that would do, with an example of what it means. For `columns`, the headings.
    answers: dict[str, str]


class AuditError(Exception):
    """Evidence or settings that cannot be used. The message is one line: cause, then way out."""

    def __init__(self, *args: object, question: Question | None = None) -> None:
        super().__init__(*args)
        self.question = question


class NoThreads(AuditError):
    """The evidence can be read, and holds no thread."""
