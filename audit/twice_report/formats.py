"""Single values as people read them. `twice_audit.model.wording` has money and counts."""

from twice_audit.cases import RULES
from twice_audit.model.effects import Request
from twice_audit.model.wording import as_datetime, counted, moment

_CAUSES = {
    "retry": "automatic retry",
    "interrupt-resume": "resume after a pause",
    "crash-resume": "resume after a failure",
    "kill-resume": "resume after a kill",
    "replay": "replay of an older state",
    "concurrent": "two workers at once",
    "restart": "same input sent again",
    "double-trigger": "reached by two paths",
    "redelivered": "same input delivered again",
    "model-repeat": "the model asked again",
    "hidden-retry": "a retry that history does not show",
    "asked-again": "asked again in the conversation",
    "second-conversation": "in a second conversation",
    "agent-and-person": "by the agent and by a person",
    "person-twice": "by hand, more than once",
    "paid-by-hand": "rejected, then paid by hand",
    "raised": "the call failed",
    "declined": "the provider declined it",
    "failed-later": "accepted, and failed later",
    "unknown": "cause unknown",
}
_KEY_ORIGINS = {
    "sdk": "made up by the SDK",
    "junk": "not a real key",
    "guard": "given by the guard",
}


def when(time: int | None) -> str:
    return "no time on record" if time is None else moment(time)


def period(first: int | None, last: int | None) -> str:
    """With the day and the zone said once where they can be."""
    if first is None or last is None or moment(first) == moment(last):
        return when(last if first is None else first)
    start, end = as_datetime(first), as_datetime(last)
    day = "" if start.date() == end.date() else f"{end:%Y-%m-%d} "
    return f"{start:%Y-%m-%d %H:%M:%S} to {day}{end:%H:%M:%S} UTC"


def cause_label(cause: str) -> str:
    """Why something ran again or went unpaid, in words that need no knowledge of LangGraph."""
    return _CAUSES.get(cause, cause)


def key_of(request: Request) -> str:
    if request.key_unseen:
        return "not known"
    if not request.key:
        return "none on this channel" if request.keyless else "none"
    doubt = _KEY_ORIGINS.get(request.key_origin or "")
    return f"{request.key} ({doubt})" if doubt else request.key


def instant(time: int) -> str:
    return f"{as_datetime(time):%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC"


def grade_name(grade: str) -> str:
    return grade.replace("-", " ").capitalize()


def verdict_count(verdict: str, count: int) -> str:
    if verdict == "incident":
        return counted(count, verdict)
    return f"{count:,} {grade_name(verdict).lower()}"


def rule_title(rule: str) -> str:
    return RULES[rule].title if rule in RULES else rule
