"""Effects, requests and causes, as rules and reports put them."""

from twice.formats.inference.figures import UNSTATED
from twice_audit.model.effects import Effect, Request
from twice_audit.model.run import Cause
from twice_audit.model.wording import listed, money

# Each completes "It ran again because ...".
BECAUSE: dict[Cause, str] = {
    "retry": "a RetryPolicy retried it",
    "interrupt-resume": "it had paused at `interrupt()`, and a resume starts a node from the top",
    "crash-resume": "it had failed, and the thread was invoked again",
    "kill-resume": "the process died before its work was saved",
    "replay": "the thread was replayed from an older checkpoint",
    "concurrent": "two invocations worked on the thread at once",
    "restart": "the same input was sent again while the thread was unfinished",
    "double-trigger": "two paths of the graph reached it in one pass",
    "redelivered": "the same input arrived again",
    "model-repeat": "the model asked for the same call again, under a new call id",
    "hidden-retry": "one call was sent again, by a retry that history cannot show",
    "asked-again": "its thread came to the same step again, with the same order and amount",
    "second-conversation": "a second conversation asked for it too",
    "agent-and-person": "the agent paid it, and so did a person or another system",
    "person-twice": "it was paid by hand, or by another system, more than once",
    "unknown": "of something that the evidence does not show",
}
_LEDGER = "`twice.Ledger(...).once(key, action)`"
_TOOL_ADVICE = (
    "Have the tool skip a business id that it has already handled, or take an `idempotency_key` "
    f"made from that id. {_LEDGER} does the first."
)
_WITHOUT_KEYS: dict[str | None, str] = {
    "redis": "Write only if a `SET ... NX` on the business id succeeds, both in one Lua script.",
    "celery": "Celery runs every task that it is sent, even under one `task_id`. Have the task "
    f"skip a business id that it has already handled, or send it through {_LEDGER}.",
    "tool": _TOOL_ADVICE,
    "mcp": _TOOL_ADVICE,
}


def name_of(effect: Effect) -> str:
    """Such as "the refund for return-99"."""
    return request_name(effect.kind, effect.subject, effect.route)


def priced(effect: Effect) -> str:
    """Such as "the refund for return-99 (42.00 USD)"."""
    return name_of(effect) + (f" ({money(effect.money)})" if effect.money else "")


def amount_sent(request: Request) -> str | None:
    """As it was written, where its units are not known."""
    if request.money:
        return money(request.money)
    found = request.inferred
    if not found or found.figure is None:
        return None
    return f"{found.figure.normalize():f} {found.currency or ''}".strip()


def request_name(kind: str, subject: str | None, route: str | None) -> str:
    what = f"the request {kind}" if kind == route else f"the {kind}"
    return f"{what} for {subject}" if subject else what


def gate_name(gate: str | None) -> str:
    return f"`{gate}`" if gate else "an approver"


def sender(request: Request) -> str:
    return f"`{request.node}`" if request.node else "code outside any node"


def key_advice(effect: Effect) -> str:
    if advice := _ledger_advice(effect):
        return advice
    if effect.requests and (place := effect.requests[-1].key_expected):
        return f"Send the key as `{place}`."
    if all(request.keyless for request in effect.requests):
        return _keyless_advice(effect)
    if effect.nature == "declared" or (effect.subject and effect.kind != effect.route):
        return f"Send a key that names the {effect.kind}, such as `{effect.kind}:{effect.subject}`."
    return "Send an idempotency key made from the business id of what it changes."


def _keyless_advice(effect: Effect) -> str:
    channels = {request.channel for request in effect.requests}
    channel = channels.pop() if len(channels) == 1 else None
    if channel != "sql":
        return _WITHOUT_KEYS.get(channel, f"This channel has no keys: send it through {_LEDGER}.")
    if not (effect.requests[-1].route or "").startswith(("INSERT", "COPY")):
        return (
            "In the same transaction, first insert the business id into a table where it is "
            "unique, and go on only if that row is new."
        )
    fields = [field for field, _ in effect.inferred.references] if effect.inferred else []
    such = f", such as `{fields[0]}`" if fields and effect.subject else ""
    return (
        f"Let the database refuse the repeat: put a unique constraint on the business id{such}, "
        "and insert with ON CONFLICT DO NOTHING."
    )


def _ledger_advice(effect: Effect) -> str | None:
    """Why a ledger that it went through was not enough."""
    tries = [request for request in effect.requests if request.ledger_key]
    keys = [f"`{request.ledger_key}`" for request in tries]
    if any(request.swallowed for request in tries):
        return (
            f"The ledger skipped it, since the key {keys[-1]} had named another effect. "
            "Build the key from this one's business id."
        )
    if len(set(keys)) > 1:
        return f"Its ledger key changed ({listed(keys)}). Build it from the business id alone."
    if sum(not r.ledger_hit and r.outcome != "refused" for r in tries) > 1:
        return (
            "A ledger cannot stop a retry inside its action, or a run after a release: turn off "
            "the client's own retries, and release a claim only if nothing happened."
        )
    return None


def settle_advice(effect: Effect) -> str:
    """For a presumed effect, how to tell Twice what its route is."""
    if effect.nature != "presumed":
        return ""
    route = effect.route
    if not effect.may_change_nothing:
        return f' If it only reads, put `reads = ["{route}"]` under [routes] in twice.toml.'
    return (
        " Twice only presumes that this route changes something. To settle it, put "
        f'`effects = ["{route}"]` or `reads = ["{route}"]` under [routes] in twice.toml.'
    )


def where_read(effect: Effect) -> str:
    """Where its references and its amount were read, and what could not be told. May be empty."""
    if not (found := effect.inferred):
        return ""
    read = [f"{value} from `{field}`" for field, value in found.references if value]
    if effect.money and found.amount_field:
        read.append(f"the amount from `{found.amount_field}`")
    if effect.money and found.currency_field:
        read.append(f"its currency from `{found.currency_field}`")
    said = [f"Twice read {listed(read)}."] if read else []
    if hidden := [f"`{field}`" for field, value in found.references if not value]:
        said.append(f"It keeps only a digest of {listed(hidden)}.")
    if found.amount_field and not effect.money:
        figure = f"{found.figure:f} {found.currency or ''}".strip()
        said.append(
            f"`{found.amount_field}` says {figure}, but not whether in major or minor units, "
            "so it is not priced."
        )
    elif effect.money and effect.money.currency == UNSTATED:
        said.append("No field gives the currency.")
    return " ".join(said)


def pricing_advice(effect: Effect) -> str:
    """How to say what a write does not."""
    if not (found := effect.inferred) or not found.amount_field:
        return ""
    is_unstated = effect.money.currency == UNSTATED if effect.money else not found.currency
    lacking = ["`units`"] * (not effect.money) + ["`currency`"] * is_unstated
    place = f'a [[routes.fields]] table with `route = "{effect.route}"` in twice.toml'
    return f" To price it, set {listed(lacking)} in {place}." if lacking else ""


def why_sent_again(effect: Effect) -> str:
    """What led from the first request to the others, as the start of a sentence."""
    if effect.repeats:
        return "; then ".join(BECAUSE[cause] for cause in dict.fromkeys(effect.repeats))
    if not effect.requests:
        holders = f", and the state of {listed(effect.threads)} holds its subject"
        return "no request for it is on record" + holders * bool(effect.threads)
    first, *later = effect.requests
    if not later:
        return f"only one request is on record, from {sender(first)}"
    reasons = []
    for before, request in zip(effect.requests, later, strict=False):
        if request.cause == "redelivered":
            where = f", on threads {listed(effect.threads)}" * (request.thread != before.thread)
            reasons.append(f"{BECAUSE['redelivered']}{where}")
        elif request.cause == "model-repeat":
            reasons.append(f"{BECAUSE['model-repeat']}{_after(before)}")
        elif request.thread != before.thread:
            reasons.append(f"it was sent from threads {listed(effect.threads)}")
        elif request.execution and request.execution == before.execution:
            reasons.append(f"{sender(request)} sent it again within one run{_after(before)}")
        elif request.cause and request.work == before.work:
            reasons.append(
                f"{sender(request)} {_got(before)}ran again because {BECAUSE[request.cause]}"
            )
        elif before.cause and request.work == before.work:
            # The re-run overtook the first run.
            reasons.append(f"{sender(request)} ran again because {BECAUSE[before.cause]}")
        elif request.node == before.node:
            reasons.append(f"{sender(request)} sent it again in a later lap, turn or task")
        else:
            reasons.append(f"{sender(before)} and {sender(request)} each sent it")
    return "; then ".join(list(dict.fromkeys(reasons))[:3])


def trouble(request: Request) -> str:
    """What a request with no good answer got instead."""
    if request.status and request.status >= 400:
        return f"HTTP {request.status}"
    if request.reply and request.outcome == "refused":
        return request.reply
    return "a refusal" if request.outcome == "refused" else "no response"


def _withheld(request: Request) -> str:
    """What became of one that was refused before it left."""
    return "held by the guard" if request.is_held else "skipped by the ledger" * request.swallowed


def _got(before: Request) -> str:
    if how := _withheld(before):
        return f"had its request {how} and "
    failed = before.outcome in ("unknown", "refused")
    return f"got {trouble(before)} to its request and " if failed else ""


def _after(before: Request) -> str:
    if how := _withheld(before):
        return f", after it was {how}"
    return f", after getting {trouble(before)}" if before.outcome in ("unknown", "refused") else ""
