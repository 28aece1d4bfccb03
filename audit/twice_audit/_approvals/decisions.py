"""What was asked and answered at a gate, read as a policy says."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from msgspec import structs

from twice.formats.inference.figures import CODES
from twice.formats.inference.sentences import figure_in
from twice_audit._effects.matching import normal
from twice_audit._history.readable import in_plain_words, line, plain_line
from twice_audit._history.state import ThreadState
from twice_audit._masking import is_address
from twice_audit._settings import Policy
from twice_audit.model.approvals import Decision
from twice_audit.model.base import Pointer
from twice_audit.model.state import Approval, Value

_YES = {"true", "yes", "y", "ok", "approve", "approved", "accept", "accepted"}
_NO = {"false", "no", "n", "reject", "rejected", "deny", "denied", "decline", "declined", "cancel"}
# A reviewer of tool calls may also answer in the tool's place, or skip it.
_NO |= {"respond", "response", "ignore"}
# Where an answer that is a dict usually has its yes or no.
_VERDICT_KEYS = ("approved", "approve", "accepted", "decision", "approval", "action", "type")
_APPROVER_KEYS = ("approver", "approvedby", "reviewer", "reviewedby", "decidedby", "supervisor")
_PERSON_KEYS = ("rejectedby", "editedby", "by", "manager", "operator", "user", "actor", "who")
_NUMBER = r"(?<![\w.,-])(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d{1,18}(?:\.\d+)?)(?![.,]?\d)"
_FIGURE = re.compile(rf"\s*{_NUMBER}\s*(?P<code>[A-Za-z]{{3}})?\s*\Z")
_NO_OBJECTION = re.compile(r"no (problem|objection|issue|concern|worr)")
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
    # Whether it is one of several decisions that came together, each about one item.
    is_part: bool = False
    # Of an edited tool call, the question as the approver would have it.
    edited: Any = None

    def parts(self) -> list["Answer"]:
        """One for each item, if a list of decisions answers a list of tool calls or the like."""
        question, answer = self.approval.question, self.approval.answer
        said = answer.data if answer else None
        decisions = said.get("decisions") if isinstance(said, dict) else said
        if not answer or not isinstance(decisions, list) or not decisions:
            return [self]
        asked = question.data if question else None
        lists = asked.items() if isinstance(asked, dict) else [(None, asked)]
        fitting = {k: v for k, v in lists if isinstance(v, list) and len(v) == len(decisions)}
        if not fitting and said is decisions:
            return [self]
        key = "action_requests" if "action_requests" in fitting else next(iter(fitting), None)

        def about(item: Any) -> Any:
            """In the question's own shape, so that a policy's places still lead to it."""
            rest = {k: v for k, v in lists if k not in fitting and not isinstance(v, list)}
            return [item] if key is None else {**rest, key: [item]}

        parts = []
        for place, decision in enumerate(decisions):
            own = _value(
                {**said, "decisions": [decision]} if isinstance(said, dict) else [decision]
            )
            saw = _value(about(fitting[key][place])) if fitting else None
            edit = decision.get("edited_action") if isinstance(decision, dict) else None
            approval = structs.replace(self.approval, question=saw, answer=own)
            parts.append(
                replace(self, approval=approval, is_part=True, edited=edit and about(edit))
            )
        return parts

    @cached_property
    def saw(self) -> Any:
        if self.approval.kind == "interrupt":
            return self.approval.question.exact if self.approval.question else None
        fields = self.state.step(self.approval.checkpoint).fields
        return {f.field: f.after.exact for f in fields if f.after and f.after.length is None}

    def names(self, subject: str | None) -> bool:
        return any(_names(text, subject) for text in self._texts)

    def was_edited_away(self, subject: str | None) -> bool:
        return self.names(subject) and not _names(self._texts[-1], subject)

    def mentions(self, word: str) -> bool:
        return word.lower() in self._texts[-1].lower()

    def shows(self, amount: Decimal) -> bool:
        """Whether it has this amount, in major units or in hundredths."""
        numbers = {Decimal(each.replace(",", "")) for each in re.findall(_NUMBER, self._texts[-1])}
        return not numbers.isdisjoint((amount, amount * 100))

    def decision(self, policy: Policy) -> Decision:
        approval = self.approval
        amount, currency = self._approved(policy)
        approver = self._at(policy.approver_at) if policy.approver_at else self._approver
        given = [in_plain_words(value) for value in (approval.answer, approval.update) if value]
        return Decision(
            gate=approval.node,
            saw=None if self.saw is None else plain_line(self.saw),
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

    @property
    def edits(self) -> list[Any]:
        """What came with the answer and may hold another amount. A comment only speaks of one."""
        given = self._given
        return [each for each in given if not isinstance(each, str) or _is_figure_or_yes(each)]

    @property
    def _approver(self) -> Any:
        """Under a usual name: in the answer, or in the metadata that the resume was given."""
        saved = self.state.metadata(self.approval.led_to) if self.approval.led_to else None
        found = [
            *_approvers(self._given, _APPROVER_KEYS + _PERSON_KEYS),
            *_approvers(saved, _APPROVER_KEYS),
        ]
        return found[0] if found else None

    @cached_property
    def _texts(self) -> list[str]:
        """What was asked, and then what an edit made of it."""
        versions = [self.saw, self.edited] if self.edited else [self.saw]
        return [normal(json.dumps(each, ensure_ascii=False)) or "" for each in versions]

    @property
    def _given(self) -> list[Any]:
        """What came with the resume, and then the edit."""
        return [value.exact for value in (self.approval.answer, self.approval.update) if value]

    def _is_accepted(self, policy: Policy) -> bool | None:
        approval = self.approval
        if any(value.unreadable for value in (approval.answer, approval.update) if value):
            return None
        accepted = set(map(_word, policy.accept)) if policy.accept else _YES
        if (self.edited or not policy.gate) and not policy.accept:
            accepted = accepted | {"edit", "edited", "modify"}
        if policy.answer_at:
            said = [found] if (found := self._at(policy.answer_at)) is not None else []
        else:
            said = [verdict for given in self._given for verdict in _verdicts(given)]
            if approval.kind == "breakpoint" and _may_say_no(approval.update):
                return None
            if not policy.gate and not policy.accept:
                said = _loosely(said or [value for each in self._given for value in _values(each)])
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
                starts = [self.edited, self.saw]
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


def is_refusal(answer: Any) -> bool:
    """Whether it plainly says no, and only no."""
    words = set(map(_word, _verdicts(answer)))
    return bool(words) and words <= _NO


def _value(data: Any) -> Value:
    return Value(data, line(data))


def _names(text: str, subject: str | None) -> bool:
    subject = normal(subject)
    if not subject or len(subject) < _SHORTEST_NAME or subject not in text:
        return False
    return bool(re.search(rf"(?<![\w-]){re.escape(subject)}(?![\w-]|[.:/]\w)", text))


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


def _values(answer: Any) -> Iterator[Any]:
    """Those that may be its verdict, under whatever name."""
    for key, value in answer.items() if isinstance(answer, dict) else ():
        if isinstance(value, str) or re.search("approv|accept|confirm|ok|allow", str(key)):
            yield value


def _loosely(said: list[Any]) -> list[Any]:
    """As people type it: "Approved, go ahead". What reads as neither stays as it is."""
    plain = (text for text in map(_word, said) if not _NO_OBJECTION.match(text))
    firsts = [re.split(r"[\s,;:.!_-]+", text)[0] for text in plain]
    return [word for word in firsts if word in _YES | _NO | {"edit", "edited"}][:1] or said


def _is_figure_or_yes(answer: str) -> bool:
    return bool(_FIGURE.match(answer)) or _loosely([answer])[0] in _YES | {"edit"}


def _approvers(value: Any, keys: tuple[str, ...]) -> Iterator[Any]:
    if isinstance(value, dict):
        named = {re.sub(r"[_ -]|(id|name|email)$", "", str(k).lower()): v for k, v in value.items()}
        for found in (named[key] for key in keys if named.get(key)):
            yield next(iter(found.values())) if isinstance(found, dict) else found
        value = value.get("decisions")
    for item in value if isinstance(value, list) else ():
        yield from _approvers(item, keys)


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
    text = str(value) if isinstance(value, str | int | float) else ""
    if (bare := _FIGURE.match(text)) and bare["code"] not in CODES:
        return Decimal(bare[1].replace(",", "")), bare["code"]
    if not (figure := figure_in(text)):
        return None, None
    # A sign does not say which dollar.
    return figure.number, figure.currency if str(figure.currency) in text else None
