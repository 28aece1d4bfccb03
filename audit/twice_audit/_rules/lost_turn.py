"""Two turns ran at once on a thread, and what one of them wrote is not in its state."""

from collections.abc import Iterator

from twice_audit._rules.conditions import Occasion
from twice_audit._rules.findings import about_thread
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.history import History, SideTurn
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import listed

# A turn that waited for a lock or in a queue begins as soon as the last has ended.
_NO_PAUSE = 10**9


def lost_turn(history: History) -> Iterator[Finding]:
    for turn in history.side_turns:
        if not turn.is_at_once:
            continue
        why = (
            "LangGraph does not lock a thread: each went on from the checkpoint that it had"
            " loaded, and the thread keeps only the branch that was saved last. The other is"
            " still in its history, as a side branch."
        )
        yield about_thread(
            RULE,
            history.thread,
            turn.began,
            severity="warning",
            certainty="confirmed" if turn.is_certain else "possible",
            what=_what(turn),
            why=why
            + " Two forks that were run side by side look the same." * (not turn.is_certain),
            fix="Run one turn at a time on a thread: queue or reject a second message, or hold a"
            " lock on the thread id around each invocation and `update_state`.",
            node=turn.nodes[-1] if turn.nodes else None,
            time=turn.time,
            evidence=(turn.end, turn.rival),
        )


def _what(turn: SideTurn) -> str:
    if turn.is_edit:
        return "The state was edited while a turn was running, and the edit is lost."
    both = (
        "The state was edited during a turn" if turn.is_rival_an_edit else "Two turns ran at once"
    )
    nodes, fields = (listed(f"`{name}`" for name in names) for names in (turn.nodes, turn.fields))
    lost = f"what {nodes} wrote to {fields}" if nodes and fields else "what it wrote"
    which = "the turn" if turn.is_rival_an_edit else "one"
    said = f', ending with "{turn.said}"' if turn.said else ""
    return f"{both}, and {which} is lost: the thread's state lacks {lost}{said}."


def _back_to_back(report: ThreadReport) -> Iterator[str]:
    saved = {each.id: each for each in report.run.history.checkpoints if not each.namespace}
    for each in saved.values():
        last = saved.get(each.parent or "")
        if last and each.source in ("input", "update") and each.time - last.time < _NO_PAUSE:
            yield from ("", *(work.node for work in report.run.works))
            return


RULE = Rule(
    "lost-turn",
    "Two turns ran at once, and one was lost",
    lost_turn,
    looks_at=History,
    nature="harm",
    exercised_by=Occasion("`{}` ran in a turn that came hard on another", _back_to_back),
)
