"""Where a request's own fields overrule its method on whether it changes anything."""

import re

from twice.formats.http.outgoing import Outgoing
from twice.formats.inference import vocabulary
from twice.formats.inference.names import read_name, words_of
from twice.formats.inference.purpose import last_words

_REHEARSAL = re.compile(r"dry[-_]?run|validate[-_]?only", re.IGNORECASE)
_SIGNING_IN = frozenset(words_of("login logon signin sign log in auth authenticate token"))
_MOVING = vocabulary.PAYING | frozenset(words_of("recharge topup withdraw debit sale purchase"))


def pays_by_get(request: Outgoing) -> bool:
    """As older gateways do, with `?action=refund&amount=5`."""
    action = words_of(request.fields.get("action|cmd|op") or "")
    return (
        bool(_MOVING.intersection(action))
        and vocabulary.ASKING.isdisjoint(action)
        and any(read_name(name).amount_rank == 0 for name, _ in request.fields.pairs)
    )


def changes_nothing(request: Outgoing) -> bool:
    """Whether it is a dry run, a sign-in, or a prompt for a model behind some other route."""
    fields = request.fields
    flags = (str(value).lower() for name, value in fields.pairs if _REHEARSAL.fullmatch(name))
    if not {"true", "1"}.isdisjoint(flags) or fields.get("grant_type"):
        return True
    if fields.get("max_tokens|max_new_tokens") and fields.get("prompt|messages.0.role"):
        return True
    last = last_words(request.template)
    is_sign_in = bool(last) and _SIGNING_IN.issuperset(last)
    return is_sign_in and bool(fields.get("password|client_secret|secret|api_key|apiKey"))
