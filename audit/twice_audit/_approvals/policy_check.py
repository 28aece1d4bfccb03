"""Each request of a thread, held against the policies."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from typing import TypeVar

from msgspec.structs import replace

from twice_audit._approvals.decisions import Answer
from twice_audit._approvals.order import Order, Past
from twice_audit._effects.assemble import with_amounts
from twice_audit._effects.kinds import kind_of
from twice_audit._history.state import ThreadState
from twice_audit._settings import Policy
from twice_audit.model.approvals import Clearance, Decision, Standing
from twice_audit.model.base import Gap, Money
from twice_audit.model.effects import Request
from twice_audit.model.phrases import gate_name, request_name
from twice_audit.model.run import Run

T = TypeVar("T")
# An amount that the app held as a float is this close to what it meant.
_HAIR = 1e-9


def with_approvals(
    run: Run, requests: Sequence[Request], states: Sequence[ThreadState], policies: Sequence[Policy]
) -> Run:
    """The run with its decisions and clearances, and a gap for each that cannot be told."""
    policies = [policy for policy in policies if policy.gate or requests or run.invocations]
    if not policies:
        return run
    alike: dict[tuple[str, str | None], list[Policy]] = defaultdict(list)
    for policy in policies:
        alike[policy.kind.lower(), policy.gate].append(policy)
    sent = [request for request in with_amounts(requests) if request.outcome != "refused"]
    sent.sort(key=lambda request: request.start)
    order = Order(run)
    states = [state.joined(run.history) for state in states]
    for (kind, name), group in alike.items():
        of_kind = [request for request in sent if _is_of(request, kind)]
        gate = _Gate(order, order.answers(states, name), group, of_kind)
        gate.check()
        given = gate.decisions(group[0]).values()
        run = replace(
            run,
            # With no gate named and nothing sent, an answer may have been about anything.
            decisions=tuple(dict.fromkeys((*run.decisions, *(given if name or requests else ())))),
            was_told_no=run.was_told_no or any(each.is_accepted is False for each in given),
            clearances=(*run.clearances, *gate.clearances.values()),
            gaps=(*run.gaps, *gate.gaps.values()),
        )
        if name and any(clearance.standing == "none" for clearance in gate.clearances.values()):
            run = replace(run, gaps=(*run.gaps, *_misspelt(name, run)))
    return run


def _is_of(request: Request, kind: str) -> bool:
    """An undeclared write has its route for a kind, such as "POST /refunds"."""
    is_bare = request.kind == request.route and bool(request.money)
    return request.kind.lower() == kind or (is_bare and kind_of(request.kind) == kind)


def _misspelt(gate: str, run: Run) -> Iterator[Gap]:
    """The finding stands, as two gates may have like names and this one was passed by."""
    nodes = {work.node.lower(): work.node for work in run.works}
    like = get_close_matches(gate.lower(), nodes, n=1, cutoff=0.8)
    gap_name = f"approval-gate:{gate}"
    if like and gate not in nodes.values() and all(gap.name != gap_name for gap in run.gaps):
        yield Gap(
            gap_name,
            f"No node named `{gate}` ran in this thread, and `{nodes[like[0]]}` did.",
            "If that is the gate, correct `gate` under [[approval]] in twice.toml.",
        )


class _Gate:
    """One gate and one kind of effect. There are several policies if each currency has its own."""

    def __init__(
        self, order: Order, answers: list[Answer], policies: list[Policy], requests: list[Request]
    ) -> None:
        self._order = order
        self._answers = answers
        self._policies = policies
        self._requests = requests
        self._first_lost = order.first_lost(policies[0].gate, answers)
        self._decisions: dict[Policy, dict[Answer, Decision]] = {}
        # The requests that used each approval.
        self._users: dict[Answer, list[Request]] = {}
        self._firsts = {request.effect: request for request in reversed(requests)}
        self._subjects = {request.subject for request in requests}
        self._amounts = {request.money.amount for request in requests if request.money}
        self.clearances: dict[object, Clearance] = {}
        self.gaps: dict[str, Gap] = {}

    def decisions(self, policy: Policy) -> dict[Answer, Decision]:
        if policy not in self._decisions:
            self._decisions[policy] = {answer: answer.decision(policy) for answer in self._answers}
        return self._decisions[policy]

    def check(self) -> None:
        # What needs no approval must not use one up, so it comes last.
        for request in sorted(self._requests, key=lambda r: self._policy(r)[1] is False):
            self._check(request, *self._policy(request))

    def _policy(self, request: Request) -> tuple[Policy, bool | None]:
        """The policy for its currency, and whether that asks for an approval, if it can tell."""
        money = request.money
        for policy in self._policies:
            if not policy.currency or (money and money.currency == policy.currency.upper()):
                above = policy.above
                return policy, above is None or (money is not None and abs(money.amount) > above)
        policy = self._policies[0]
        return policy, False if money and policy.above is None else None

    def _check(self, request: Request, policy: Policy, is_needed: bool | None) -> None:
        past, decisions = self._order.past(request), self.decisions(policy)
        standing, answer, is_certain = self._standing(request, past, decisions)
        decision = decisions[answer] if answer else None
        if is_needed is False:
            # It is still held to the amount, if the approval was surely for it.
            is_its_own = answer and (answer.names(request.subject) or len(self._subjects) == 1)
            if standing != "approved" or not is_its_own:
                return
        if standing == "approved" and answer and decision:
            self._users.setdefault(answer, []).append(request)
            if policy.amount_at and (decision.amount is None or not request.money):
                self._gap(request, policy, "the amounts sent and approved are not both known")
        elif doubt := _doubt(decision, standing, self._is_whole(past), is_needed):
            self._gap(request, policy, doubt)
            return
        clearance = _clearance(request, policy, standing, decision, is_certain)
        is_first = request is self._firsts[request.effect]
        if standing == "approved" and is_first and decision:
            clearance = replace(
                clearance, beyond=_beyond(request, decision), is_loss=request.outcome == "applied"
            )
        self.clearances.setdefault((request.effect, standing, decision, request.money), clearance)

    def _is_whole(self, past: Past) -> bool:
        return past.is_whole and (self._first_lost is None or past.start < self._first_lost)

    def _standing(
        self, request: Request, past: Past, decisions: dict[Answer, Decision]
    ) -> tuple[Standing, Answer | None, bool]:
        before = [answer for answer in self._answers if self._order.precedes(answer, past)]
        if not before:
            given = [answer for answer in self._answers if decisions[answer].is_accepted]
            return ("elsewhere", given[-1], True) if given else ("none", None, True)
        for answer in reversed(before):
            # A node that asks about several things in turn runs again past its first answers.
            users = self._users.get(answer, ())
            is_retry = any((u.effect, u.work) == (request.effect, request.work) for u in users)
            if is_retry and all(a.approval.asked <= answer.approval.asked for a in before):
                return "approved", answer, True
        about = self._about(request, past, before, decisions)
        accepted = [answer for answer in about if decisions[answer].is_accepted]
        if accepted and all(answer.was_edited_away(request.subject) for answer in accepted):
            return "used-up", accepted[-1], True
        free = [answer for answer in accepted if self._is_free(answer, request, decisions[answer])]
        if not free:
            last = (about or before)[-1]
            # Among decisions that nothing ties to requests, only their number is sure.
            is_certain = not last.is_part or len(about) < 2 or not accepted
            return "used-up" if decisions[last].is_accepted else "rejected", last, is_certain
        # An approval of some other request's very amount is left for that one.
        chosen = _narrowed(free, lambda answer: decisions[answer].amount not in self._amounts)[-1]
        for later in about[about.index(chosen) + 1 :]:
            if decisions[later].is_accepted is False and not _side_by_side(chosen, later):
                return "rejected", later, later.saw == chosen.saw or later.names(request.subject)
        # Where the policy can see another amount, that difference is the finding.
        if decisions[chosen].amount in (None, request.money and request.money.amount):
            for wrong in self._order.misapplied(chosen):
                if request.subject not in wrong.seen_subjects:
                    return "used-up", chosen, wrong.is_certain
        is_stale = chosen.approval.asked < past.turn_began and chosen not in self._users
        if is_stale and not chosen.names(request.subject):
            return "stale", chosen, False
        return "approved", chosen, True

    def _is_free(self, answer: Answer, request: Request, decision: Decision) -> bool:
        """An approval is for one effect, or for one on each subject that its question lists."""
        users = self._users.get(answer, [])
        if not users or any(user.effect == request.effect for user in users):
            return True
        subjects = [each.subject for each in (*users, request)]
        lists_all = len(set(subjects)) == len(subjects) and all(map(answer.names, subjects))
        return lists_all and answer.approval.kind == "interrupt" and decision.amount is None

    def _about(
        self, request: Request, past: Past, before: list[Answer], decisions: dict[Answer, Decision]
    ) -> list[Answer]:
        """Those that are about this request, as far as anything tells them apart."""
        about = _narrowed(before, lambda answer: self._order.is_in_own_task(answer, past))
        named = [answer for answer in about if answer.names(request.subject)]
        about = named or [a for a in about if not any(map(a.names, self._subjects))]
        amount = request.money.amount if request.money else None
        if any(answer.is_part for answer in about):
            about = _narrowed(about, lambda a: not a.is_part or a.mentions(request.kind))
            about = _narrowed(about, lambda a: not a.is_part or bool(amount and a.shows(amount)))
        unused = [a for a in about if self._is_free(a, request, decisions[a])]
        same = [a for a in unused if amount is not None and decisions[a].amount == amount]
        return same or about

    def _gap(self, request: Request, policy: Policy, doubt: str) -> None:
        name = f"approval:{policy.gate}:{request.effect}"
        effect = request_name(request.kind, request.subject, request.route)
        self.gaps[name] = Gap(
            name,
            f"Whether {gate_name(policy.gate)} approved {effect} cannot be told: {doubt}.",
            "Give the audit the whole checkpoint database, and check the [[approval]] policy.",
            request.node,
            (request.pointer,),
        )


def _doubt(
    decision: Decision | None, standing: Standing, is_whole: bool, is_needed: bool | None
) -> str | None:
    """Why a request with no approval in sight cannot be accused."""
    if not is_whole:
        return "some of the history that led to it is missing"
    if standing == "rejected" and decision and decision.is_accepted is None:
        answer = f"the answer {decision.answer}" if decision.answer else "the answer"
        return f"{answer} reads as neither yes nor no (see `accept` and `answer_at`)"
    return None if is_needed else "it has no amount in the currency of the policy's threshold"


def _clearance(
    request: Request,
    policy: Policy,
    standing: Standing,
    decision: Decision | None,
    is_certain: bool,
) -> Clearance:
    above, currency = policy.above, policy.currency
    return Clearance(
        gate=policy.gate or "",
        above=Money(above, currency.upper()) if above is not None and currency else None,
        standing=standing,
        is_certain=is_certain,
        decision=decision,
        effect=request.effect,
        kind=request.kind,
        subject=request.subject,
        money=request.money,
        node=request.node,
        time=request.start,
        pointer=request.pointer,
    )


def _beyond(request: Request, decision: Decision) -> Money | None:
    sent = request.money
    if not sent or decision.amount is None or decision.currency not in (None, sent.currency):
        return None
    over = abs(sent.amount) - decision.amount
    return Money(over, sent.currency) if over >= _HAIR else None


def _side_by_side(one: Answer, other: Answer) -> bool:
    """Decisions that came together, and answers to parallel tasks, do not overrule each other."""
    first, second = one.approval, other.approval
    if one.is_part and (first.checkpoint, first.task, one.turn) == (
        second.checkpoint,
        second.task,
        other.turn,
    ):
        return True
    same_step = first.checkpoint == second.checkpoint or first.namespace != second.namespace
    return same_step and first.task != second.task and one.saw != other.saw


def _narrowed(items: list[T], is_better: Callable[[T], bool]) -> list[T]:
    return [item for item in items if is_better(item)] or items
