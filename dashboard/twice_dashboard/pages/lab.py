"""The sample refund desk, run for real under a chosen fault, with its own guards or Twice's."""

import threading
from dataclasses import dataclass

import streamlit as st
from markupsafe import Markup

from twice_audit.model.history import History
from twice_audit.model.wording import counted
from twice_dashboard.app.address import one_choice
from twice_dashboard.app.components import badge, heading, section, table
from twice_dashboard.app.markup import Content, prose, put, tag
from twice_dashboard.app.view import Links
from twice_dashboard.pages.thread.address import Address, follow_links_in_place
from twice_dashboard.pages.thread.run import show_timeline
from twice_report.formats import when
from twice_report.story import story
from twice_report.timeline.marks import timeline
from twice_samples.provider import Received
from twice_samples.trials import GUARDED_SETUPS, SETUPS, Setup, Trial, run_apart

_REQUESTS = {"high": "High risk: needs approval", "low": "Low risk: paid at once"}
_FAULTS = {
    "lost-retry": "Answer lost, then a retry",
    "paid-crash": "Paid, then crashed, then a resume",
    "503-retry": "Refused (503), then a retry",
    "503-crash": "Refused (503), a crash, then a resume",
    "none": "No fault",
}
_GUARDS = {
    "off": "Off",
    "on": "On: keys, and a node for the notice",
    "guard": "Off, but run with --guard",
}
_COMBINATIONS = sorted(
    (*SETUPS, *GUARDED_SETUPS),
    key=lambda each: SETUPS.index(Setup(each.request, each.fault, False)),
)
_DEEDS = {
    "applied": "Applied it",
    "replayed": "Knew the key, and did nothing",
    "refused": "Refused it",
}
# The same for every reader, and for as long as the dashboard runs. One run goes at a time.
_trials: dict[Setup, Trial] = {}
_running = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class _LabAddress(Address):
    setup: Setup

    def url(self, **more: str | None) -> str:
        return _address(self.links, self.setup, **more)


def show(links: Links) -> None:
    heading(
        "Lab",
        "A real refund graph, run against a stand-in provider on this machine. "
        "It moves no money, and your cases are not touched.",
    )
    columns = st.columns((3, 4, 4, 1.5), vertical_alignment="bottom")
    with columns[0]:
        request = one_choice("request", "Request", _REQUESTS)
    with columns[1]:
        fault = one_choice("fault", "Fault", _FAULTS)
    with columns[2]:
        guards = one_choice("guards", "Guards", _GUARDS)
    setup = Setup(request, fault, guards == "on", guards == "guard")
    again = columns[3].button("Run again", width="stretch")
    # Always there, so that the page below is not drawn anew once the spinner has gone.
    with st.container(key="lab-wait"), st.spinner("Running the graph", show_time=True), _running:
        if due := [
            each for each in _COMBINATIONS if each not in _trials or (again and each == setup)
        ]:
            _trials.update((trial.setup, trial) for trial in run_apart(due))
    report = _trials[setup].report
    ran = tag("span.quiet.standing", f"{report.summary.thread}, run at {when(report.run.first)}")
    put(tag("p", badge(report.verdict), ran), tag("p.story", prose(story(report))))
    section("What reached the provider", "By its own account, not the audit's.")
    put(_received(_trials[setup].received))
    if setup.guard:
        put(tag("p.guarding", prose(_what_the_guard_did(_trials[setup]))))
    section("Timeline")
    at = st.query_params.get("at")
    address = _LabAddress(links, report.summary.thread, at=at, setup=setup)
    # The checkpoints went with the run's folder, so there is no state to link to.
    show_timeline(report, timeline(report), address, History(report.summary.thread))
    section("Every combination", "As the audit counts them. No notice or refund should go twice.")
    put(_table(setup, links))
    follow_links_in_place()


def _address(links: Links, setup: Setup, **more: str | None) -> str:
    return links.to("lab", request=setup.request, fault=setup.fault, guards=_guards(setup), **more)


def _guards(setup: Setup) -> str:
    return "guard" if setup.guard else "on" if setup.guards else "off"


def _what_the_guard_did(trial: Trial) -> str:
    bare = _trials[Setup(trial.setup.request, trial.setup.fault, guards=False)]
    notices, refunds = (
        sum(r.kind == kind and r.outcome == "applied" for r in bare.received)
        for kind in ("notice", "refund")
    )
    without = f"{counted(notices, 'notice')} and {counted(refunds, 'refund')}"
    said = f"The desk's code is the same as with guards off, where the provider applies {without}."
    if trial.needed_a_person:
        said += (
            " The guard could not tell what became of the first refund, and held the second back"
            " until a person had checked the provider's log and answered with `twice claims`."
        )
    return said


def _received(requests: tuple[Received, ...]) -> Markup:
    def row(place: int, request: Received) -> tuple[Content, ...]:
        done = [each.kind for each in requests[:place] if each.outcome == "applied"]
        is_duplicate = request.outcome == "applied" and request.kind in done
        grade = "critical" if request.kind == "refund" else "warning"
        return (
            f"{request.kind.capitalize()} for {request.subject}",
            tag("code", request.key) if request.key else tag("span.quiet", "none"),
            badge(grade, "Applied it again") if is_duplicate else _DEEDS[request.outcome],
            request.id and tag("code", request.id),
            f"HTTP {request.status.value}" if request.status else "Lost on the way back",
        )

    headers = ("Request", "Key", "The provider", "Its id", "Its answer")
    return tag("div.received", table(headers, (row(*each) for each in enumerate(requests))))


def _table(chosen: Setup, links: Links) -> Markup:
    def count(trial: Trial, kind: str, grade: str) -> Content:
        times = trial.delivered(kind)
        return badge(grade, times) if times > 1 else str(times)

    def row(setup: Setup) -> tuple[Content, ...]:
        trial, current = _trials[setup], "true" if setup == chosen else None
        summary = trial.report.summary
        return (
            f"{setup.request.capitalize()} risk",
            tag("a", _FAULTS[setup.fault], href=_address(links, setup), aria_current=current),
            tag("code", "--guard") if setup.guard else _guards(setup).capitalize(),
            count(trial, "notice", "warning"),
            count(trial, "refund", "critical"),
            summary.checkpoints,
            summary.invocations,
            badge(summary.verdict),
        )

    numbers = ("Notices", "Refunds", "Checkpoints", "Invocations")
    headers = ("Request", "Fault", "Guards", *numbers, "Verdict")
    return tag("div.combinations", table(headers, map(row, _COMBINATIONS), numbers))
