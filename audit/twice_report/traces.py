"""Where a value came from, for the page and the terminal alike. The words hold users' text."""

from twice_audit.model.effects import Request
from twice_audit.model.phrases import amount_sent
from twice_audit.model.report import ThreadReport
from twice_audit.model.values import Hop, Trace

LEADS = {
    "part": "Made from",
    "replaced": "It replaced",
    "equal": "The same amount is in",
    "given": "Its writer was given",
}
_OUTSIDE = {"input": "the input", "edit": "a state edit", "command": "a Command's update"}
_ACTS = {
    "sent": "sent it",
    "passed": "passed it on",
    "handed": "handed it to its subgraph",
    "fanned": "put it in a Send",
}


def writer(hop: Hop) -> str:
    """Completes "Written by ..."."""
    node = f"`{hop.node}`" if hop.node else "a node"
    if hop.act == "unsaved":
        return "a step that was not saved, or cannot be read"
    if hop.act == "merged":
        return "a reducer" + f", from what {node} wrote" * bool(hop.node)
    inside = {
        "model": f"the model in {node}",
        "answer": f"the answer to {node}",
        "router": f"the router after {node if hop.node else 'the input'}",
    }
    return {**_OUTSIDE, **inside}.get(hop.by, node)


def conclusion(trace: Trace) -> str:
    last = trace.hops[-1]
    named = f", as `{_short(last.path)}`" if last.path and last.path != _short(trace.path) else ""
    return f"Written by {writer(last)} at step {last.step}{named}."


def course(trace: Trace) -> list[tuple[Hop, str]]:
    """Oldest first. A node that passes it on lap after lap is told once."""
    told: list[tuple[Hop, str]] = []
    for hop in reversed(trace.hops):
        if hop.act in _ACTS:
            source = f", from `{hop.copied_from}`" if hop.copied_from else ""
            words = f"{f'`{hop.node}`' if hop.node else 'The router'} {_ACTS[hop.act]}{source}"
        else:
            who = writer(hop)
            words = (
                f"{who[0].upper()}{who[1:]} wrote {f'`{_short(hop.path)}`' if hop.path else 'it'}"
            )
        if words not in (each for _, each in told[-20:]):
            told.append((hop, words))
    return told


def _short(path: str) -> str:
    return path.removeprefix("__start__.")


def priced_requests(report: ThreadReport) -> list[Request]:
    """The thread's first try at each amount of each effect."""
    firsts: dict[tuple[str, str], Request] = {}
    for request in (each for effect in report.effects for each in effect.requests):
        if request.thread == report.run.thread and (amount := amount_sent(request)):
            firsts.setdefault((request.effect, amount), request)
    return list(firsts.values())
