"""An HTTP request as every transport hands it over."""

import re
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote

from twice.formats.http.content import MAX_BODY, Fields, decompressed, form_fields, request_fields
from twice.formats.http.markup import OPERATION

RawHeaders = Iterable[tuple[object, object]]

_OPERATION = re.compile(r"[A-Za-z][A-Za-z0-9_./-]{0,63}")
# A quote that is never closed runs to the end, or each one inside it would begin a search anew.
_GRAPHQL_TEXT = re.compile(r'""".*?(?:"""|\Z)|"(?:\\.|[^"\\])*+"?|#[^\n]*', re.DOTALL)
_GRAPHQL_START = re.compile(r"\s*(\{\s*\w|(query|mutation|subscription|fragment)\b[^{]*\{)")
_GRAPHQL_MUTATION = re.compile(r"(^|\})[\s,]*mutation\b")
_GRAPHQL_LITERAL = re.compile(
    r'\$\w+\s*:|\b(\w+)\s*:\s*(?:"((?:\\.|[^"\\])*)"|(-?[0-9.]+|[A-Z_]+\b))'
)
_GRAPHQL_CALL = re.compile(r"\b(\w+)\s*\((?!\s*\$)")
_LONGEST_DOCUMENT = 2**14
# What a provider only stores or shows, and so never takes for a key.
_FREE_TEXT = re.compile(r"(^|\.)(metadata|description|notes?|memo|comments?)(\.|$)", re.IGNORECASE)

_ID = "{id}"

_WORD = r"(?:[a-z]{1,16}|[A-Z][a-z]{2,15})(?:[A-Z][a-z]{1,15}){0,3}"
_VERSION = r"[vV]\d{1,3}(?:\.\d{1,2})?(?:(?:alpha|beta)\d?)?|20\d\d-\d\d(?:-\d\d)?|oauth2|[23]fa"
_NAME = re.compile(rf"[_.$]?{_WORD}(?:[-_.]{_WORD}){{0,4}}|{_VERSION}|")
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}")
# What follows one of these is often a credential, however much it looks like a word.
_BEFORE_A_SECRET = re.compile(
    r"(.*[-_.])?((web)?hooks?|webhookb2|incomingwebhook|tokens?|(api)?keys?|secrets?)([-_.].*)?",
    re.IGNORECASE,
)
_WEBHOOK_HOST = re.compile(r"hook|^ntfy\.|^hc-ping\.")
_SLACK_WEBHOOK = re.compile(r"/services/T[^/]*/")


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
        """What is asked, where one path serves many operations: AWS, RPC, SOAP and GraphQL."""
        fields = self.fields
        if target := self.headers.get("x-amz-target"):
            name = target.rpartition(".")[2]
        elif fields.get("Version"):
            name = fields.get("Action") or ""
        elif self.is_rpc:
            name = fields.get("method") or ""
            name += f"/{fields.get('params.name')}" if name == "tools/call" else ""
        else:
            name = fields.get(OPERATION) or self._graphql_operation()
        return name if _OPERATION.fullmatch(name) else ""

    @cached_property
    def is_rpc(self) -> bool:
        return bool(self.fields.get("jsonrpc"))

    def addresses(self, id: str | None) -> bool:
        return id in self.path.split("/")

    @property
    def route(self) -> str:
        """The real path and the operation, which never go to the journal."""
        return self._with_operation(unquote(self.path))

    @cached_property
    def template(self) -> str:
        return self._with_operation(template(self.host, self.path))

    @property
    def path_values(self) -> list[tuple[str, object]]:
        """What the template hides, each named after the segment before it."""
        segments, shown = self.path.split("/"), template(self.host, self.path).split("/")
        values: list[tuple[str, object]] = []
        for before, segment, name in zip(["", *shown], segments, shown, strict=False):
            if name.startswith(_ID):
                value = unquote(segment.removesuffix(name.removeprefix(_ID)))
                if before == _ID or _BEFORE_A_SECRET.fullmatch(before) or not before:
                    # It may be a credential, of which only a digest is kept.
                    values.append(("path.hook", value.encode(errors="replace")))
                else:
                    values.append((f"path.{before}.id", value))
        return values

    @cached_property
    def parameters(self) -> list[tuple[str, object]]:
        """The headers and fields that a provider may act on."""
        named = (*self.headers.items(), *self.fields.pairs)
        return [(name, value) for name, value in named if not _FREE_TEXT.search(name)]

    def holds(self, text: str) -> bool:
        """Whether it is in the path or a parameter, or in a body that has no named fields."""
        places = (unquote(self.path), *(str(value) for _, value in self.parameters))
        is_opaque = any(not name for name, _ in self.fields.pairs)
        in_body = is_opaque and text.encode(errors="replace") in (self.body or b"")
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


def template(host: str, path: str) -> str:
    """A path that names the route, and gives away no id and no secret."""
    secret = bool(_WEBHOOK_HOST.search(host) or _SLACK_WEBHOOK.match(path))
    segments = []
    for segment in path.split("/"):
        # Google's APIs put a verb after the resource: /models/NAME:predict
        resource, colon, verb = segment.partition(":")
        if secret and segment:
            segments.append(_ID)
        elif colon and _is_name(verb):
            segments.append(f"{resource if _is_name(resource) else _ID}:{verb}")
        else:
            segments.append(segment if _is_name(segment) else _ID)
        secret = secret or bool(_is_name(segment) and _BEFORE_A_SECRET.fullmatch(segment))
    return "/".join(segments)


def graphql_literals(document: str) -> list[tuple[str, object]]:
    """The arguments that are written into a mutation, and not passed as variables."""
    found = _GRAPHQL_LITERAL.findall(document[:_LONGEST_DOCUMENT])
    called = _GRAPHQL_CALL.findall(_GRAPHQL_TEXT.sub("", document[:_LONGEST_DOCUMENT]))
    literals = [(f"arguments.{name}", text or bare) for name, text, bare in found if name]
    return [("mutation", ",".join(called)), *literals]


def _is_name(text: str) -> bool:
    """Whether this reads like words that an API's designer chose."""
    return len(text) <= 48 and bool(_NAME.fullmatch(text)) and not _UNSPEAKABLE.search(text)


def header_table(headers: RawHeaders) -> dict[str, str]:
    return {_text(name).lower(): _text(value).strip() for name, value in headers}


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
