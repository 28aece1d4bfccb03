"""An HTTP request as every transport hands it over."""

import re
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote, unquote_plus

from twice.formats.http import paths
from twice.formats.http.content import MAX_BODY, Fields, decompressed, form_fields, request_fields

RawHeaders = Iterable[tuple[object, object]]

_OPERATION = re.compile(r"[A-Za-z][A-Za-z0-9_./-]{0,63}")
_GRAPHQL_TEXT = re.compile(r'"""(?s:.*?)"""|"(?:\\.|[^"\\])*"|#.*')
_GRAPHQL_START = re.compile(r"\s*(\{\s*\w|(query|mutation|subscription|fragment)\b[^{]*\{)")
_GRAPHQL_MUTATION = re.compile(r"(^|\})[\s,]*mutation\b")


class Outgoing:
    """`target` is the path with its query. `body` is None for a stream that is yet to be read."""

    def __init__(
        self,
        method: str,
        host: str,
        port: int | None,
        target: str,
        headers: RawHeaders,
        body: bytes | None,
    ) -> None:
        self.method = method.upper()
        self.host = host.lower().strip("[]").rstrip(".")
        self.port = port
        path, _, self.query = target.partition("#")[0].partition("?")
        self.path = path or "/"
        self.headers = header_table(headers)
        self.body = body

    def with_body(self, body: bytes) -> "Outgoing":
        target = f"{self.path}?{self.query}"
        return Outgoing(self.method, self.host, self.port, target, self.headers.items(), body)

    @cached_property
    def fields(self) -> Fields:
        """Those of the body, then those of the query."""
        body = decompressed(self.body or b"", self.headers.get("content-encoding", ""))
        if len(body) > MAX_BODY:
            body = self.body or b""
        content_type = self.headers.get("content-type", "")
        return Fields(request_fields(body, content_type) + form_fields(self.query))

    @cached_property
    def operation(self) -> str:
        """What is asked, where one path serves many operations: AWS, JSON-RPC and GraphQL."""
        fields = self.fields
        if target := self.headers.get("x-amz-target"):
            name = target.rpartition(".")[2]
        elif fields.get("Version"):
            name = fields.get("Action") or ""
        elif fields.get("jsonrpc"):
            name = fields.get("method") or ""
            name += f"/{fields.get('params.name')}" if name == "tools/call" else ""
        else:
            name = self._graphql_operation()
        return name if _OPERATION.fullmatch(name) else ""

    @property
    def route(self) -> str:
        """The real path and the operation, which never go to the journal."""
        return self._with_operation(unquote(self.path))

    @cached_property
    def template(self) -> str:
        return self._with_operation(paths.template(self.host, self.path))

    def holds(self, text: str) -> bool:
        places = (
            *self.headers.values(),
            unquote(self.path),
            unquote_plus(self.query),
            *(str(value) for _, value in self.fields.pairs),
        )
        in_body = text.encode(errors="replace") in (self.body or b"")
        return in_body or any(text in place for place in places)

    def _with_operation(self, path: str) -> str:
        return f"{path}#{self.operation}" if self.operation else path

    def _graphql_operation(self) -> str:
        # A batch is a list of them. A query deeper in the body is only someone's data.
        batch = self.fields.all("*.query") if self.fields.get("0.query") else []
        documents = self.fields.all("query") or batch
        if self.headers.get("content-type", "").startswith("application/graphql"):
            documents = documents or [(self.body or b"").decode(errors="replace")]
        code = [_GRAPHQL_TEXT.sub("", document) for document in documents]
        if not code or not all(map(_GRAPHQL_START.match, code)):
            return ""
        return "mutation" if any(map(_GRAPHQL_MUTATION.search, code)) else "query"


def header_table(headers: RawHeaders) -> dict[str, str]:
    return {_text(name).lower(): _text(value).strip() for name, value in headers}


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
