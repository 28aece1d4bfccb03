"""Whether the name of a tool, a procedure or a route says that it acts, or only asks."""

import re

from twice.formats.inference import vocabulary
from twice.formats.inference.names import words_of

_ASKS = vocabulary.ASKING | frozenset(
    words_of(
        """
        look show view browse load inspect review count compute convert format parse extract
        summarize summarise explain compare detect determine predict think ask is has can grep
        download scrape crawl select watch wait health recommend draft compose propose
        """
    )
)
_ACTS = frozenset(
    words_of(
        """
        create insert send submit pay issue make place post apply book reserve cancel subscribe
        refund charge transfer wire credit debit reimburse disburse payout withdraw deposit buy sell
        purchase ship dispatch notify email mail publish schedule enqueue append record grant award
        redeem capture register invite provision trigger increment decrement deduct add
        process execute fulfill fulfil settle remit
        """
    )
)
_VERBS = _ACTS.difference(
    vocabulary.ONE_OFF, vocabulary.TELLING, vocabulary.PAYING, *vocabulary.AMOUNT
)
# Also what leaves the same when it is done again.
_CHANGES = _ACTS | vocabulary.DOING | {"write", "edit", "run", "approve", "mark"}
_ASKED_FOR = vocabulary.ASKED_FOR | {"policy", "summary", "eta", "rate", "limit", "option"}
_MODEL_METHOD = re.compile(r"(Stream)?GenerateContent|(Stream)?(Raw)?Predict")


def acts(name: str) -> bool:
    """Whether it is named for a deed, as `issue_refund` is, and `refund_policy` or `add` is not."""
    words = words_of(name)
    if joined := [place for place, word in enumerate(words) if word in ("and", "or")]:
        words = words[joined[0] + 1 :]
    elif only_asks(name):
        return False
    return words != ("add",) and not _ACTS.isdisjoint(words)


def has_a_verb(words: tuple[str, ...]) -> bool:
    """Whether one is a deed and no noun: `redeem-check` has one, and `refund-check` has none."""
    return not _VERBS.isdisjoint(words)


def only_asks(name: str) -> bool:
    """The first verb decides: `stripe_list_refunds` asks, and `send_check` does not."""
    words = words_of(name)
    if _MODEL_METHOD.fullmatch(name):
        return True
    if {"and", "or", "in", "out"}.intersection(words) and not _ASKS.issuperset(words[-1:]):
        return False
    verbs = [word for word in words if word in _ASKS or word in _CHANGES]
    is_noun = bool(verbs) and verbs[0] in (*vocabulary.ONE_OFF, "email", "mail", "credit")
    if verbs and (verbs[0] in _ASKS or not is_noun):
        return verbs[0] in _ASKS
    # As in `refund_status` and `payment_search`.
    return bool(words) and (words[-1] in _ASKS or words[-1] in _ASKED_FOR)
