"""Where the thread waited for someone, what it asked, and what came back."""

from markupsafe import Markup

from twice_audit.cases import ThreadState
from twice_audit.model.history import History, IgnoredAnswer
from twice_audit.model.state import Approval
from twice_audit.model.wording import sentence
from twice_dashboard.app.components import badge, block, definitions, empty, notice
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.pages.thread.address import Address
from twice_report import saved_state as words
from twice_report.formats import when
from twice_report.text import shortened

_APPROVALS_A_PAGE = 20
_LONGEST_VALUE = 4000
_GRADES = {"waiting": "inconclusive", "abandoned": "warning"}


def show(state: ThreadState, history: History, address: Address) -> None:
    approvals = state.approvals()
    if not approvals and not history.ignored_answers:
        put(empty("No approval is on record", "Its checkpoints show no pause for an answer."))
    part, steps = address.page(len(approvals), _APPROVALS_A_PAGE)
    put(
        map(_ignored, history.ignored_answers[:_APPROVALS_A_PAGE]),
        (_approval(approval, address) for approval in approvals[part]),
        steps,
    )


def _approval(approval: Approval, address: Address) -> Markup:
    title = prose(sentence(words.asked(approval)).removesuffix("."))
    outcome = badge(_GRADES.get(approval.how, "info"), words.answered(approval))
    checkpoint = address.checkpoint_link(approval.checkpoint, when(approval.asked))
    said = {
        name: block(shortened(words.in_full(value), _LONGEST_VALUE))
        for name, value in words.exchange(approval).items()
    }
    head = tag("div.bar", tag("h3", title, " ", outcome), checkpoint)
    return tag("section.card.approval", head, definitions(said))


def _ignored(ignored: IgnoredAnswer) -> Markup:
    told = ("The answer ", tag("code", ignored.answer), " came when nothing was waiting for one.")
    return notice("info" if ignored.is_repeat else "warning", "Ignored", told)
