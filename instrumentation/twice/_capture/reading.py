"""What an HTTP request and its response mean: the attributes of its span, and its outcome."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from twice._capture import sdk_keys
from twice._capture.content import Fields, digest, mime_fields
from twice._capture.models import model_answer, model_call
from twice._capture.outgoing import Outgoing
from twice._otlp import Attributes
from twice.formats import attributes as names
from twice.formats.profiles import Profiles
from twice.formats.profiles.routes import fits

_SAFE_METHODS = {"GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "SEARCH", "PROPFIND", "REPORT"}
_KEY_NAME = re.compile(r"([\w-]*[-_])?idempoten(cy|ce|t)[-_]?(key|token|id)", re.IGNORECASE)
_CREDENTIAL = re.compile(
    r"access_token|api_?key|client_(secret|assertion)|sig(nature)?|hmac|oauth_\w+|x-(amz|goog)-.+",
    re.IGNORECASE,
)
_SIGNED_WITH = re.compile(r"timestamp|nonce|expires|s[et]", re.IGNORECASE)
# The same body means another effect when it is sent for another account.
_ACCOUNT_HEADERS = ("stripe-account", "stripe-context")
_RAW_MAIL = {"RawMessage.Data", "Content.Raw.Data", "raw"}
_ID = re.compile(r"[\w.:-]{1,80}", re.ASCII)
# A timeout at a gateway, a failed dependency, and the redirect that follows either a
# handled form or a missing login.
_IN_DOUBT = {302, 408, 424, 499}
_NEVER_HANDLED = {501, 505, 511}


class Reading:
    def __init__(self, request: Outgoing, profiles: Profiles, declared_key: str | None) -> None:
        self.request = request
        self.profiles = profiles
        self.declared_key = declared_key
        self._provider = profiles.recognise(request.host, request.headers)
        self._profile = profiles.named(self._provider)
        self._place = (request.method, request.host, request.route)
        self._write = self._profile.write(*self._place)
        self._model = model_call(request)

    @cached_property
    def role(self) -> str:
        method, host, _ = self._place
        for path in (self.request.template, self.request.route):
            if settled := self.profiles.settled_role(method, host, path):
                return settled
        if self._model:
            return "model"
        if self._write:
            return "effect"
        if self._only_asks():
            return "read"
        return "effect" if self._key_on_the_wire else "presumed"

    @property
    def writes(self) -> bool:
        return self.role in ("effect", "presumed")

    def attributes(self) -> Attributes:
        request = self.request
        return {
            names.METHOD: request.method,
            names.HOST: request.host,
            names.PORT: request.port,
            names.PATH: request.template,
            names.ROLE: self.role,
            names.PROVIDER: self._provider,
            names.CONTENT: None if request.body is None else digest(self._content()),
            **(self._model or {}),
            **({**self._key(), **self._effect()} if self.writes else {}),
        }

    def outcome(self, status: int, headers: Mapping[str, str], body: Fields) -> str:
        if status in self._profile.refused or body.get(self._profile.ok_field) == "False":
            return "refused"
        if status < 300 or status == 303:
            replayed = headers.get(self._profile.replay_header.lower(), "").lower() == "true"
            return "replayed" if replayed else "applied"
        in_doubt = status in _IN_DOUBT or (status >= 500 and status not in _NEVER_HANDLED)
        return "unknown" if in_doubt else "refused"

    def answer(self, headers: Mapping[str, str], body: Fields) -> Attributes:
        """What a successful response adds."""
        if not self.writes:
            return model_answer(body) if self._model else {}
        found = headers.get(self._profile.id_header.lower()) or body.get(self._profile.id_field)
        # POST /invoices/7/send answers with the invoice's id each time, which names no one sending.
        addressed = found in self.request.path.split("/")
        return {
            names.PROVIDER_ID: None if addressed else _id_like(found),
            **self._money(Fields(self.request.fields.pairs + body.pairs)),
        }

    def _only_asks(self) -> bool:
        return (
            self.request.method in _SAFE_METHODS
            or self._profile.only_reads(*self._place)
            or self.profiles.named("any").only_reads(*self._place)
            or self.request.operation == "query"
            or bool(self.request.fields.get("grant_type"))
        )

    @cached_property
    def _key_on_the_wire(self) -> str | None:
        headers, fields = self.request.headers, self.request.fields
        named = (*headers.items(), *fields.pairs)
        candidates = (
            headers.get(self._profile.key_header.lower()),
            # A batch has a key for each entry.
            ",".join(fields.all(self._profile.key_field)),
            *(value for name, value in named if _KEY_NAME.fullmatch(name)),
            *(key for key in sdk_keys.made_up.get() if self.request.holds(key)),
        )
        # The IETF's draft puts the key in quotes.
        return next((str(key).strip('"') for key in candidates if key), None)

    def _key(self) -> Attributes:
        if not self._profile.keys:
            return {names.KEYLESS: True}
        key, declared = self._key_on_the_wire, self.declared_key
        if not key and declared and (self.request.body is None or self.request.holds(declared)):
            key = declared
        if not key:
            return {}
        made_up = key in sdk_keys.made_up.get() or key.startswith(sdk_keys.SELF_DECLARED)
        return {names.KEY: key, names.KEY_ORIGIN: "sdk" if made_up else "app"}

    def _effect(self) -> Attributes:
        if not (write := self._write):
            return {}
        found = write.route.match(*self._place)
        in_path = found.groupdict().get("subject") if found else None
        return {
            names.KIND: write.kind,
            names.SUBJECT: _subject(in_path or self.request.fields.get(write.subject)),
            **self._money(self.request.fields),
        }

    def _money(self, fields: Fields) -> Attributes:
        write = self._write
        money = write and self._profile.money(fields.get(write.amount), fields.get(write.currency))
        return {names.AMOUNT: f"{money[0]:f}", names.CURRENCY: money[1]} if money else {}

    def _content(self) -> Iterator[tuple[str, object]]:
        request = self.request
        yield "route", request.route
        yield from ((name, request.headers.get(name)) for name in _ACCOUNT_HEADERS)
        signed = request.fields.get("*signature|sig|hmac")
        # In JSON-RPC, this only pairs an answer with its question.
        serial = "id" if request.fields.get("jsonrpc") else None
        key_fields = [name for name in self._profile.key_field.split("|") if name]
        for name, value in request.fields.pairs:
            if name in _RAW_MAIL and self._write and self._write.kind == "mail":
                yield name, _raw_mail(str(value))
            elif not (
                name == serial
                or _KEY_NAME.fullmatch(name)
                or any(fits(field, name) for field in key_fields)
                or value in sdk_keys.made_up.get()
                or _CREDENTIAL.fullmatch(name)
                or (signed and _SIGNED_WITH.fullmatch(name))
            ):
                yield name, value


def _raw_mail(encoded: str) -> str:
    with suppress(ValueError):
        return digest(mime_fields(base64.urlsafe_b64decode(encoded + "==")))
    return encoded


def _id_like(text: str | None) -> str | None:
    return text if text and _ID.fullmatch(text) else None


def _subject(text: str | None) -> str | None:
    return None if text is None or "@" in text else text
