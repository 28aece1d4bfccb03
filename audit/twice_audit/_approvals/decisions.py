"""What was asked and answered at a gate, read as a policy says."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from twice_audit._effects.matching import normal
from twice_audit._history.readable import line
from twice_audit._history.state import ThreadState
from twice_audit._masking import is_address
from twice_audit._settings import Policy
from twice_audit.model.approvals import Decision
from twice_audit.model.base import Pointer
from twice_audit.model.state import Approval, Value

_YES = {"true", "yes", "y", "ok", "approve", "approved", "accept", "accepted"}
_NO = {"false", "no", "n", "reject", "rejected", "deny", "denied", "decline", "declined", "cancel"}
# Where an answer that is a dict usually has its yes or no.
_VERDICT_KEYS = ("approved", "approve", "accepted", "decision", "approval", "action", "type")
_NUMBER = r"(?<![\w.,-])(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d{1,18}(?:\.\d+)?)(?![.,]?\d)"
_AMOUNTS = (
    re.compile(rf"\A\s*{_NUMBER}\s*(?P<code>[A-Za-z]{{3}})?\s*\Z"),
    re.compile(rf"{_NUMBER} ?(?P<code>[A-Z]{{3}})\b"),
    re.compile(rf"[$€£¥] ?{_NUMBER}(?P<code>)"),
)
# A shorter subject, such as 1, turns up in questions by chance.
_SHORTEST_NAME = 3


@dataclass(frozen=True, eq=False)
class Answer:
    """A stop at a gate that someone answered."""

    approval: Approval
    state: ThreadState
    # The checkpoint that holds the state as the approver left it.
    left: str
    # How many answers its task had been given before.
    turn: int

    @cached_property
    def saw(self) -> Any:
        if self.approval.kind == "interrupt":
            return self.approval.question.exact if self.approval.question else None
        fields = self.state.step(self.approval.checkpoint).fields
        return {f.field: f.after.exact for f in fields if f.after and f.after.length is None}

    def names(self, subject: str | None) -> bool:
        subject = normal(subject)
        if not subject or len(subject) < _SHORTEST_NAME or subject not in self._saw_text:
            return False
        return bool(re.search(rf"(?<![\w-]){re.escape(subject)}(?![\w-]|[.:/]\w)", self._saw_text))

    def decision(self, policy: Policy) -> Decision:
        approval = self.approval
        amount, currency = self._approved(policy)
        approver = self._at(policy.approver_at)
        given = [value.line for value in (approval.answer, approval.update) if value]
        return Decision(
            gate=approval.node,
            saw=None if self.saw is None else line(self.saw),
            answer=" with ".join(given) or None,
            # Who approved is what the policy asks for, and is often an address.
            approver=approver if approver is None or is_address(approver) else line(approver),
            is_accepted=self._is_accepted(policy),
            amount=amount,
            currency=currency,
            asked=approval.asked,
            answered=approval.answered,
            pointer=Pointer("checkpoint", approval.checkpoint, approval.namespace),
        )

    @cached_property
    def _saw_text(self) -> str:
        return normal(json.dumps(self.saw, ensure_ascii=False)) or ""

    @property
    def _given(self) -> list[Any]:
        """What came with the resume, and then the edit."""
        return [value.exact for value in (self.approval.answer, self.approval.update) if value]

    def _is_accepted(self, policy: Policy) -> bool | None:
        approval = self.approval
        if any(value.unreadable for value in (approval.answer, approval.update) if value):
            return None
        accepted = set(map(_word, policy.accept)) if policy.accept else _YES
        if policy.answer_at:
            said = [found] if (found := self._at(policy.answer_at)) is not None else []
        else:
            said = [verdict for given in self._given for verdict in _verdicts(given)]
            if approval.kind == "breakpoint" and _may_say_no(approval.update):
                return None
        if not said:
            # To go on from a breakpoint is to approve, unless the policy asks for more.
            return True if approval.kind == "breakpoint" and not policy.answer_at else None
        words = set(map(_word, said))
        if words & (_NO - accepted):
            return False
        if words & accepted:
            return True
        return False if policy.accept and not any(isinstance(s, dict) for s in said) else None

    def _approved(self, policy: Policy) -> tuple[Decimal | None, str | None]:
        for place in policy.amount_at.split("|") if policy.amount_at else ():
            if (found := self._at(place)) is not None:
                amount, code = _money(found)
                beside = f"{place.rpartition('.')[0] or place}.currency"
                code = self._at(policy.currency_at) or code or self._at(beside)
                return amount, code.strip().upper() if isinstance(code, str) else None
        return None, None

    def _at(self, places: str | None) -> Any:
        """The first value that is at one of these places."""
        for place in places.split("|") if places else ():
            root, *steps = place.split(".")
            if root == "question":
                starts = [self.saw]
            elif root == "answer":
                starts = self._given
            else:
                update = self.approval.update
                field = self.state.value(self.left, steps[0]) if steps else None
                starts = [update and update.exact, {steps[0]: field.exact} if field else None]
            for start in starts:
                if (found := _follow(start, steps)) is not None:
                    return found
        return None


def _follow(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if isinstance(value, list):
            value = {str(place): item for place, item in enumerate(value)}
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _verdicts(answer: Any) -> Iterator[Any]:
    if isinstance(answer, list):
        yield from (verdict for item in answer for verdict in _verdicts(item))
    elif isinstance(answer, dict):
        yield from (answer[key] for key in _VERDICT_KEYS if answer.get(key) is not None)
        # LangChain's human-in-the-loop middleware.
        yield from _verdicts(answer.get("decisions"))
    elif answer is not None:
        yield answer


def _may_say_no(edit: Value | None) -> bool:
    """Whether an edit that has no usual verdict sets some field to what reads as a no."""
    fields = edit.exact if edit and isinstance(edit.exact, dict) else {}
    return not list(_verdicts(fields)) and any(_word(value) in _NO for value in fields.values())


def _word(value: object) -> str:
    return (normal(str(value)) or "").casefold().rstrip(".!")


def _money(value: Any) -> tuple[Decimal | None, Any]:
    """A number, an amount with its currency in a dict, or a sentence with just one amount in it."""
    if isinstance(value, dict):
        return _money(value.get("value", value.get("amount")))[0], value.get("currency")
    for pattern in _AMOUNTS if isinstance(value, str | int | float) else ():
        found = {(m[1].replace(",", ""), m["code"]) for m in pattern.finditer(str(value))}
        if found:
            number, code = min(found, key=str)
            return (Decimal(number), code) if len(found) == 1 else (None, None)
    return None, None
