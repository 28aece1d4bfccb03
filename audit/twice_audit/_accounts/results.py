"""What a call's result says: whether it paid, under which id, and how much."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from twice.formats.inference import vocabulary
from twice.formats.inference.names import read_name
from twice_audit._accounts.arguments import amount_in
from twice_audit._effects.kinds import REFUND, kind_in
from twice_audit._history.messages import parsed, says_failure
from twice_audit._history.readable import line
from twice_audit.model.payments import CallOutcome, Written

_LONGEST = 4000
# LangChain puts a note before the result of a call that a reviewer edited.
_AFTER_AN_EDIT = re.compile(r"Executed instead: .*?\n\nTool response:\s*", re.DOTALL)
_STRIPE_ID = re.compile(r"\b(?:re|pyr)_[A-Za-z0-9_]+")
_ANY_ID = re.compile(r"\b(?=[\w-]*\d)(?:[A-Za-z]{1,8}[-_][\w-]+|[A-Z0-9]{10,}|[A-Z]{1,3}\d{3,})\b")
_OF_OTHER_THINGS = ("ch_", "py_", "pi_", "cus_", "req_", "txn_", "call_", "pm_", "card_")
_WENT = re.compile(
    r"(?P<well>\b(?:refunded|issued|processed|succe\w+|created|completed?|sent|paid|done|ok)\b)"
    r"|error|exception|fail|declin|denied|reject|refus|unable|cannot|can't|n't\b|\bnot\b|\bno\b"
    r"|already|timed? ?out|unavailable|insufficient|cancel|skip|exceed|ineligible|unsuccess"
    r"|(?:needs|requires|awaiting|pending|for) (?:\w+ )?(?:approval|review)|escalat|blocked"
    r"|sorry|unfortunately|went wrong|fehlgeschlagen|abgelehnt|fehler",
    re.IGNORECASE,
)
# The first that fits says why nothing was paid. What only a provider says comes before what the
# app does, since an error may go on to say "escalate to a manager".
_REASONS: tuple[tuple[CallOutcome, str], ...] = (
    (
        "blocked",
        r"exceeds? (?:the )?(?:\w+ )?(?:charge|amount|total|refundable)|greater than"
        r"|already|duplicate|nothing (?:left )?to refund",
    ),
    ("failed", r"(?<!approval )time[d ]*out|connect|unavailable|rate ?limit"),
    (
        "declined",
        r"card (?:\w+ )?(?:declin|expired)|issuer|by the bank|insufficient|account (?:is )?closed",
    ),
    (
        "withheld",
        r"approv|review|supervisor|manager|user rejected|human|escalat|eligible|policy"
        r"|window|skip|not found|no such|unknown order|validation error|error invoking tool"
        r"|not a valid tool|was cancell?ed|call limit",
    ),
    (
        "declined",
        r"declin|refus(?:ed|al) by|expired|denied|reject|turned (?:\w+ ){0,3}down|abgelehnt",
    ),
)
_STATUS = frozenset(("status", "state", "outcome", "result"))


class Result(NamedTuple):
    outcome: CallOutcome
    error: str | None = None
    provider_id: str | None = None
    kind: str | None = None
    amount: Written | None = None
    is_vague: bool = False


def read_result(said: Any, arguments: str, *, is_error: bool, artifact: Any = None) -> Result:
    """`said` is text or data. An id that the text of the `arguments` has is not the payment's."""
    if isinstance(said, str):
        said = _AFTER_AN_EDIT.split(said[:_LONGEST], maxsplit=1)[-1].strip()
        said = parsed(said) or said
    words = str(said)[:_LONGEST]
    id = _id_in(said, words, arguments) or (
        _id_in(artifact, str(artifact)[:_LONGEST], arguments) if artifact else None
    )
    if is_error or _has_failed(said, has_id=bool(id)):
        outcome, id = why_not_paid(_values(said)), id if _STRIPE_ID.search(words) else None
        # The provider made a refund and gave it that status, so its answer was not lost.
        is_answered = id and outcome == "failed" and not is_error and isinstance(said, dict)
        return Result("declined" if is_answered else outcome, line(said), id)
    is_refund = _STRIPE_ID.search(words) or re.search(r"refund(ed|_?id)\b", words, re.IGNORECASE)
    is_vague = isinstance(said, str) and not (id or _WENT.search(words.replace("_", " ")))
    return Result("applied", None, id, REFUND if is_refund else None, amount_in(said), is_vague)


def why_not_paid(error: str) -> CallOutcome:
    error = error.replace("_", " ").lower()
    return next((outcome for outcome, words in _REASONS if re.search(words, error)), "failed")


def _has_failed(said: Any, *, has_id: bool) -> bool:
    if not isinstance(said, dict):
        went = _WENT.search(str(said).replace("_", " "))
        is_aside = has_id and went and went[0].lower() in ("no", "not")
        return said is False or bool(went and not went["well"] and not is_aside)
    if says_failure(said):
        return True
    for name, value in _fields(said):
        words = read_name(name).words
        if value is False and (words & {"approved", "issued", "paid"} or kind_in(name)):
            return True
        is_telling = words & _STATUS or (not has_id and words & {"message", "error", "detail"})
        if (
            is_telling
            and isinstance(value, str)
            and _has_failed(parsed(value) or value, has_id=False)
        ):
            return True
    return False


def _values(said: Any) -> str:
    """Without the names of its fields, such as `approved_by`."""
    if not isinstance(said, dict):
        return str(said)[:_LONGEST]
    is_rejected = said.get("approved") is False
    values = (str(value) for name, value in _fields(said) if "by" not in read_name(name).words)
    return " ".join(values)[:_LONGEST] + " not approved" * is_rejected


def _id_in(said: Any, words: str, arguments: str) -> str | None:
    if found := next((id for id in _STRIPE_ID.findall(words) if id not in arguments), None):
        return str(found)
    if isinstance(said, dict):
        ids = (str(value) for name, value in _fields(said) if value and _names_an_id(name))
    else:
        ids = (id for id in _ANY_ID.findall(words))
    own = (id for id in ids if id not in arguments and not id.startswith(_OF_OTHER_THINGS))
    return next(map(line, own), None)


def _names_an_id(field: str) -> bool:
    words = read_name(field).words
    rest = {w for w in words - vocabulary.IDENTIFIER if kind_in(w) in (None, "charge", "payment")}
    is_id = bool(words & (vocabulary.IDENTIFIER - {"code", "key"} | {"confirmation"}))
    return is_id and rest <= {"confirmation", "transaction", "txn", "psp", "provider"}


def _fields(data: dict[Any, Any], depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, value in data.items():
        if not isinstance(value, dict):
            yield str(name), value
        elif depth < 3 and not read_name(str(name)).words & {"order", "customer", "charge"}:
            yield from _fields(value, depth + 1)
