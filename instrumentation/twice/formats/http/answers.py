"""What the body of a 2xx answer says: a status code speaks only for HTTP."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from twice.formats.http.content import Fields, response_fields
from twice.formats.http.outgoing import Outgoing
from twice.formats.profiles.profile import Profile

# A receipt leaves open whether the request was applied, with no sign that anything went wrong.
Verdict = Literal["applied", "receipt", "refused", "unknown"]

# JSON-RPC's codes for a call that was never run.
_NEVER_RUN = {"-32700", "-32600", "-32601", "-32602"}
_ERROR_FIELD = re.compile(r"err|message|text|detail|code|reason", re.IGNORECASE)
# An error that may have come after the work was done.
_BREAKDOWN = re.compile(
    r"time.{0,2}out|deadline|internal|fatal|unexpected|connect|gateway|(http|status)\D{0,8}5\d\d",
    re.IGNORECASE,
)
_OF_AN_ERROR = re.compile(r"err|message|detail|code|reason|status|type|(request|trace).?id", re.I)
_STATE_FIELD = re.compile(r"(status|state|action|decision|result|outcome|success|approved?)$", re.I)
_SAYS_NO = re.compile(
    r"(?<![a-z])(fail|cancel|reject|declin|den|refus|error|false)(?:y|e|s|[il]?ed|ure)?(?![a-z])"
)


def payload(request: Outgoing, body: Fields) -> Fields:
    """The answer without JSON-RPC's envelope, whose `id` only echoes the request's."""
    if not request.is_rpc:
        return body
    result = body.under("result")
    told = response_fields((result.get("content.0.text") or "").encode(errors="replace"))
    return Fields(result.under("structuredContent").pairs + told.pairs + result.pairs)


def verdict(request: Outgoing, body: Fields, profile: Profile, plain: Profile) -> Verdict:
    """`plain` has the refusals of a provider whose own are not known."""
    if request.is_rpc:
        if code := body.get("error.code"):
            return "refused" if code in _NEVER_RUN else "unknown"
        if body.get("result.isError") == "True":
            return _failure(body)
        if not any(name.partition(".")[0] == "result" for name, _ in body.pairs):
            return "receipt"
    elif request.operation == "mutation":
        if body.get("errors.0.message"):
            has_data = any(value is not None for _, value in body.under("data").pairs)
            return "receipt" if has_data else _failure(body)
        if body.get("data.*.userErrors.0.message"):
            mutations = {name.partition(".")[0] for name, _ in body.under("data").pairs}
            return "refused" if len(mutations) == 1 else "receipt"
    body = payload(request, body)
    if body.get(profile.ok_field) == "False" or _is_only_an_error(body):
        return _failure(body)
    for word in _said(body, profile.refusals or plain.refusals):
        asked = _asked_for(request)
        # Whoever rejects a claim is rightly answered "rejected".
        if any(word.startswith(stem) for stem in asked):
            continue
        # An object that was only addressed may have failed long before.
        write = profile.write(request.method, request.host, request.route)
        is_addressed = request.addresses(body.get(profile.id_field))
        if (asked or is_addressed) and not (write and write.kind):
            return "receipt"
        return "refused" if profile.refusals else _failure(body)
    return "receipt" if any(_said(body, profile.receipts)) else "applied"


def _said(body: Fields, words: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """A field with wildcards must say so in every place."""
    for field, listed in words.items():
        found = {value.lower() for value in body.all(field)}
        if found <= {word.lower() for word in listed}:
            yield from found


def _failure(body: Fields) -> Verdict:
    texts = (str(value) for name, value in body.pairs if _ERROR_FIELD.search(name))
    return "unknown" if any(map(_BREAKDOWN.search, texts)) else "refused"


def _is_only_an_error(body: Fields) -> bool:
    """Beside an id or a count, an error may be about a part of the work."""
    told = {name.partition(".")[0] for name, value in body.pairs if value}
    return bool(told & {"error", "errors"}) and all(map(_OF_AN_ERROR.match, told))


def _asked_for(request: Outgoing) -> list[str]:
    """The stems of the words with which the request itself says no."""
    action = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", request.route.rstrip("/").rpartition("/")[2])
    states = (str(value) for name, value in request.fields.pairs if _STATE_FIELD.search(name))
    said = (action, *states, "cancel" * (request.method == "DELETE"))
    return _SAYS_NO.findall(" ".join(said).lower())
