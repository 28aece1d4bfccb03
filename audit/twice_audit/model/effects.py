"""Effects, and the requests and records behind them."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from twice.formats.inference.names import read_name
from twice_audit.model.accounts import About
from twice_audit.model.base import Money, Pointer
from twice_audit.model.provider import Absence, Record
from twice_audit.model.run import Cause, Ending

Outcome = Literal["applied", "replayed", "refused", "unknown"]
# declared: by `twice.effect`. captured: a write on the wire that is known to be an effect.
# presumed: a write on the wire that nothing speaks for or against.
# recorded: known only from the provider's log, and so with no request.
# saved: a tool call or a node's work that only checkpoint history shows.
Nature = Literal["declared", "captured", "presumed", "recorded", "saved"]
Basis = Literal["id", "key", "subject", "amount-and-time"]
# How providers refuse a known key with other content.
_KEY_MISMATCH = (400, 409, 422)
CUSTOMER = frozenset(("customer", "cust", "client", "buyer", "shopper", "guest", "kunde", "user"))


class Inferred(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where the references and the amount of an undeclared write were read."""

    # Each field with its value, which is empty if the journal has only a digest of it.
    references: tuple[tuple[str, str], ...] = ()
    amount_field: str | None = None
    # As it was written. The request has no money if the units cannot be told.
    figure: Decimal | None = None
    currency: str | None = None
    currency_field: str | None = None
    # Whether it has an amount, names something other than a party, or was answered as a write is.
    is_telling: bool = False


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One try at an effect, with what the rules need to know of the work that made it.

    `twice prune` stores these, so a field keeps its name and meaning, and a new one has a default.
    """

    id: str
    effect: str
    # Requests of one effect with the same strand are surely tries at the same change. Those
    # with different strands only may be.
    strand: str
    nature: Nature
    start: int
    end: int | None
    outcome: Outcome
    pointer: Pointer

    kind: str
    subject: str | None = None
    money: Money | None = None
    provider: str | None = None
    provider_id: str | None = None
    # Whether that id is only a guess from the answer, and so may name an order or a queue.
    id_guessed: bool = False
    # Whether its good answer leaves open that it was applied.
    receipt: bool = False
    key: str | None = None
    key_origin: Literal["app", "sdk", "junk", "guard"] | None = None
    # For how many nanoseconds the provider keeps a key on this route, if that is known.
    key_window: int | None = None
    # Digests, which compare only between requests with the same key.
    key_account: str | None = None
    key_credential: str | None = None
    # The one place where the provider reads a key, if the app put its own somewhere else.
    key_expected: str | None = None
    # Whether the channel has no keys at all, as mail has none.
    keyless: bool = False
    # What makes a re-run harmless without a key: PUT and DELETE are so by definition.
    guard: Literal["method", "ledger"] | None = None
    # The key of the `Ledger.once` that it went through.
    ledger_key: str | None = None
    # Whether the ledger answered from memory, so that nothing was sent.
    ledger_hit: bool = False
    # What the guard did with it, as docs/journal.md spells that, and the id of its claim.
    guarded: str | None = None
    claim: str | None = None
    # Of a request seen on the wire.
    route: str | None = None
    host: str | None = None
    content: str | None = None
    channel: str = "http"
    # HTTP's answer, and another channel's, such as "SMTP 451".
    status: int | None = None
    reply: str | None = None
    error: str | None = None
    # "file:line" of the app's call.
    code: str | None = None
    # The other tracer whose word it is. Its content is then unknown.
    tracer: str | None = None
    inferred: Inferred | None = None
    # The route of the write whose money it only records, and under which that is counted.
    counted_with: str | None = None
    # What findings about its effect are named after, if not the effect's id. Settings and other
    # threads can change that id.
    named: str | None = None
    # Its turn and a digest of that turn's input, if the input would show a redelivery. `arrival`
    # is the same for two requests that the same input surely led to.
    turn: str | None = None
    input: str | None = None
    arrival: str | None = None
    # Whether a schedule could rightly send that input again, and have this sent again.
    recurs: bool = False
    # A digest of its answer, if getting the same one again would show that it only asks.
    question: str | None = None
    # Whether that would only raise a doubt, since it sends money and is not named as a question.
    may_pay: bool = False

    # None for a request made outside any node.
    thread: str | None = None
    node: str | None = None
    work: str | None = None
    execution: str | None = None
    # Why its execution ran, if that was a re-run, and how that execution ended.
    cause: Cause | None = None
    ending: Ending | None = None
    # Whether a resume of the thread would run its work again.
    pending: bool = False
    # Whether that is so only if the thread goes the way that it went before.
    ahead: bool = False
    # Whether its work has since run to the end without sending it again.
    spared: bool = False
    # If its thread was pruned, how many times its effect was then known to have happened.
    pruned: int | None = None

    @property
    def answer(self) -> str | None:
        return f"HTTP {self.status}" if self.status else self.reply

    @property
    def own_key(self) -> str | None:
        """The key, if the app chose it: only such a key can be the same in a re-run."""
        return self.key if self.key_origin == "app" and not self.is_stopped else None

    @property
    def is_stopped(self) -> bool:
        """Whether the guard kept it from leaving."""
        return self.guarded not in (None, "sent", "resent")

    @property
    def is_held(self) -> bool:
        """Whether the refusal is the guard's, and no provider's."""
        return self.is_stopped and self.outcome == "refused"

    @property
    def key_unseen(self) -> bool:
        """Whether it may have had a key: tracers record one only if told to, and history never."""
        return (bool(self.tracer) or self.nature == "saved") and not self.key and not self.keyless

    def shares_keys_with(self, other: "Request") -> bool:
        """Whether nothing known sets their keys apart: the provider or host, and the account."""
        if self.provider and other.provider:
            places: set[str | None] = {self.provider.lower(), other.provider.lower()}
        else:
            places = {self.host, other.host}
        return len(places - {None}) < 2 and len({self.key_account, other.key_account} - {None}) < 2

    def collides_with(self, earlier: "Request") -> bool:
        """Whether the provider knew its key from this earlier request of another effect."""
        if self.key != earlier.key or earlier.outcome == "refused":
            return False
        if not self.shares_keys_with(earlier) or len({self.host, earlier.host} - {None}) > 1:
            return False
        ids = {self.provider_id, earlier.provider_id}
        is_same_answer = len(ids) == 1 and None not in ids
        if is_same_answer or self.outcome == "replayed" or self.status in _KEY_MISMATCH:
            return True
        # With no such sign, another credential is another account. So is a new id from a provider
        # that is known to hold to its keys.
        has_own_id = None not in ids and bool(self.route) and not self.id_guessed
        credentials = {self.key_credential, earlier.key_credential} - {None}
        return len(credentials) < 2 and not (has_own_id and self.provider)

    @property
    def declined(self) -> bool:
        """Whether the provider took it up and said no, which it repeats under the same key."""
        return self.outcome == "refused" and self.status in (200, 201, 202, 402)

    @property
    def swallowed(self) -> bool:
        """Whether a ledger skipped it, because another effect had used its key."""
        return self.ledger_hit and self.outcome == "refused"


class Match(Struct, frozen=True):
    record: Record
    basis: Basis
    # The id of the request that made the record; None if no request accounts for it.
    request: str | None = None

    @property
    def is_sure(self) -> bool:
        """A match on amount and time alone is only possible."""
        return self.basis != "amount-and-time"


class Delivered(Struct, frozen=True):
    """The fewest and the most times that an effect can have happened."""

    min: int
    max: int


class Excess(Struct, frozen=True):
    """Money overpaid, or owed. `possible` is on top of `confirmed`."""

    currency: str
    confirmed: Decimal
    possible: Decimal

    @classmethod
    def of(cls, money: Money | None, *, is_sure: bool) -> tuple["Excess", ...]:
        if not money or not (amount := abs(money.amount)):
            return ()
        return (cls(money.currency, amount * is_sure, amount * (not is_sure)),)


class Effect(Struct, frozen=True, kw_only=True):
    id: str
    nature: Nature
    kind: str
    subject: str | None
    money: Money | None
    threads: tuple[str, ...]
    # Both oldest first. One of them may be empty.
    requests: tuple[Request, ...]
    matches: tuple[Match, ...]
    delivered: Delivered
    excess: tuple[Excess, ...]
    # Whether a provider's log is known to hold all that happened of it.
    covered: bool
    # Earlier requests of other effects under one of its keys, one for each such key.
    earlier_key_users: tuple[Request, ...]
    # For how many nanoseconds its provider keeps a key, if that is known.
    key_window: int | None
    # Whether that time is up for the key that a resume would send.
    key_lapsed: bool
    absences: tuple[Absence, ...] = ()
    # Those of its threads that ended in failure after it, unless a later try got further.
    failed_threads: tuple[str, ...] = ()
    # What history and the exports' charges add to what its requests and records say.
    known: About | None = None
    # Of an effect with no journal: the cause of each payment after the first, and its `name`.
    repeats: tuple[Cause, ...] = ()
    named: str | None = None
    # Whether a failure that names no refund may be of one of its payments.
    may_have_failed: bool = False

    @property
    def is_unpaid(self) -> bool:
        """Whether its last try failed, at once or later, and no other was paid."""
        if self.delivered.max or not self.requests or self.earlier_key_users:
            return False
        last = self.requests[-1]
        has_failed = last.outcome in ("refused", "unknown") and not last.swallowed
        return has_failed or any(absence.failure for absence in self.absences)

    @property
    def above_asked(self) -> Money | None:
        """What its first record shows beyond its request. Later ones are in `excess`, whole."""
        match = next((match for match in self.matches if match.is_sure), None)
        asked = next((r.money for r in self.requests if match and r.id == match.request), None)
        if not (
            match and asked and (paid := match.record.money) and match.record.differs_from(asked)
        ):
            return None
        over = paid.amount - abs(asked.amount)
        return Money(over, paid.currency) if over > 0 and paid.currency == asked.currency else None

    @property
    def about(self) -> About:
        if self.known:
            return self.known
        records = [match.record for match in self.matches]
        told = (r.provider_id for r in self.requests if r.outcome != "refused")
        ids = filter(None, (*(record.id for record in records if record.has_id), *told))
        charge = next((record.subject for record in records if record.provider), None)
        fields = self.inferred.references if self.inferred else ()
        return About(
            next((v for field, v in fields if v and read_name(field).words & CUSTOMER), None),
            self.subject if self.subject != charge else None,
            charge,
            tuple(dict.fromkeys(ids)),
        )

    @property
    def paid_at(self) -> int:
        """When its last payment was made, by the provider's clock if that is known."""
        return self.matches[-1].record.time if self.matches else self.requests[-1].start

    @property
    def start(self) -> int:
        return self.requests[0].start if self.requests else self.matches[0].record.time

    @property
    def route(self) -> str | None:
        return self.requests[0].route if self.requests else None

    @property
    def inferred(self) -> Inferred | None:
        return next((request.inferred for request in self.requests if request.inferred), None)

    @property
    def may_change_nothing(self) -> bool:
        return is_doubtful(self.nature, self.requests)

    @property
    def name(self) -> str:
        """What findings about it are named after."""
        return self.named or (self.requests[0].named if self.requests else None) or self.id


def is_doubtful(nature: Nature, requests: Iterable[Request]) -> bool:
    """Whether no key, profile, reference or money says that it is an effect at all."""
    return nature == "presumed" and not any(r.inferred and r.inferred.is_telling for r in requests)
