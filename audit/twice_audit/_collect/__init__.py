"""`twice collect`: spans and journals that arrive over HTTP, written into a case."""

from http import HTTPStatus


class Refusal(Exception):
    """Its message goes to the sender and to the log, so it never quotes the request."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
