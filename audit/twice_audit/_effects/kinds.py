"""What the name of a tool, a node or a route says that it does."""

from functools import lru_cache

from twice.formats.inference import vocabulary
from twice.formats.inference.names import read_name, words_of

REFUND = "refund"
# The first that a name has gives its kind.
_KINDS = {
    REFUND: "refund refunded refunds erstattung ruckerstattung rueckerstattung erstatten"
    " remboursement rembourser reembolso reembolsar rimborso terugbetaling",
    "credit": "credit",
    "reimbursement": "reimbursement reimburse",
    "payout": "payout disburse disbursement",
    "transfer": "transfer wire",
    "payment": "pay payment",
    "charge": "charge",
}
_VERBS = vocabulary.DOING | {
    *("do", "run", "execute", "process", "give", "grant", "initiate", "trigger", "perform"),
    *("start", "handle"),
}
_ASKING = vocabulary.ASKING | {
    *("look", "view", "show", "compute", "load", "is", "can", "has", "decide", "determine"),
}
# Of a step that leads up to a payment, or that tells of one.
_AROUND = (
    vocabulary.ASKED_FOR
    | vocabulary.TELLING
    | vocabulary.MONITORING
    | {
        *("approval", "review", "gate", "escalate", "escalation", "policy", "ticket", "note"),
        *("draft", "prepare", "propose", "quote", "cancel", "reject", "deny", "confirmation"),
        *("receipt", "reply", "label", "limit", "link", "record"),
    }
)
# It may pay, or only pass the matter on. The result or the export has to show which.
_UNSURE = frozenset(("request", "approve", "confirm", "agent", "desk", "to", "team", "update"))
_RESULTS = frozenset(("id", "ref", "reference", "result", "receipt", "response", "confirmation"))


@lru_cache(maxsize=4096)
def may_pay(name: str) -> bool:
    words = words_of(name)
    if _ASKING.intersection((*words[:1], *words[-1:])) and "and" not in words:
        return False
    return _AROUND.isdisjoint(words) or (
        kind_in(name) == REFUND and not {"and", "to"}.isdisjoint(words) and "transfer" not in words
    )


@lru_cache(maxsize=4096)
def kind_of(name: str) -> str | None:
    """`refund` for `issue_refund`. None for `get_refund`, and where the name does not settle it."""
    words = set(words_of(name))
    kind = kind_in(name)
    if not may_pay(name) or words & _UNSURE - ({"to"} if words & _VERBS else set()):
        return None
    # `return_payment` is no payment.
    is_plain = kind in (REFUND, "credit") or not words & {"return", "reverse", "void", "back"}
    return kind if is_plain else None


@lru_cache(maxsize=4096)
def kind_in(text: str) -> str | None:
    words = set(words_of(text))
    return next((kind for kind, names in _KINDS.items() if words & set(names.split())), None)


@lru_cache(maxsize=4096)
def kind_of_node(node: str, fields: tuple[str, ...]) -> tuple[bool, str | None]:
    """Whether a node may have paid something, and what, by its name and the fields that it wrote.

    Nodes are named more loosely than tools, so the name has to be a verb and a kind and no more.
    """
    kind = kind_of(node)
    rest = {word for word in words_of(node) if not kind_in(word)} - _VERBS
    if kind and rest <= {"node", "step", "customer", "order", "stripe", "invoice"}:
        return True, kind
    return may_pay(node) and (kind is not None or any(map(is_result, fields))), None


def is_result(field: str) -> bool:
    """Such as `refund_id`."""
    words = read_name(field).words
    is_payment = kind_in(field) not in (None, "charge") and "request" not in words
    return is_payment and (len(words) == 1 or not _RESULTS.isdisjoint(words) or "status" in words)
