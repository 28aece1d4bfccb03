"""A case in which everything that a user can name tries to be more than text."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

import twice
from twice_samples.recording import PROVIDER_LOG, recording

MARKUP = '![x](http://a.invalid/x) __b__ <img src="http://a.invalid/y"> &amp; %{y} $x$ ?a=1#b'
FORMULA = '=HYPERLINK("http://a.invalid")'
LONG = "W" * 240
NODE = '<i>"pay"</i> **' + "n" * 60


class State(TypedDict):
    subject: str


def record_hostile(folder):
    tries = []

    def pay(state):
        subject = state["subject"]
        tries.append(subject)
        with twice.effect(
            "refund", subject, key=subject, amount="1234567.5", currency="USD"
        ) as call:
            call.applied(f"{subject}{len(tries)}")
        if tries.count(subject) == 1:
            raise ConnectionError(MARKUP)

    retry = RetryPolicy(initial_interval=0, jitter=False)
    graph = StateGraph(State).add_node(NODE, pay, retry_policy=retry).add_edge(START, NODE)
    with recording(folder, provider_log=True) as checkpointer:
        for name in (MARKUP, FORMULA, LONG):
            graph.compile(checkpointer).invoke(
                {"subject": name}, {"configurable": {"thread_id": name}}
            )
    (folder / PROVIDER_LOG).write_text(
        f"id,created,kind,subject,amount,currency\nre_1,<b>never</b>,refund,{LONG},1,USD\n"
        "re_2,2020-01-01T00:00:00Z,notice,other,,\n"
    )
    return folder
