"""An app that declares nothing, in the shapes that repeat its work."""

import uuid
from itertools import count
from string import ascii_lowercase

import requests
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, interrupt

from tests.instrumentation.capture.wire import Reply
from twice_audit import _document
from twice_audit.cases import find_case, open_case

FIVE = {"amount": "5.00", "currency": "USD"}
RETRY = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)


class App:
    def __init__(self, server, saver, case):
        self.server, self.saver, self.case = server, saver, case
        self._ids = count()
        # Begins each path and thread, so that one audit can judge many stories.
        self.story = ""

    def post(self, path, body, key=None, answer=None, method="POST"):
        self.server.replies.append(answer or Reply(body={"id": f"x_{next(self._ids)}"}))
        headers = {"Idempotency-Key": key} if key else {}
        requests.request(method, self.server.url + self.story + path, json=body, headers=headers)

    def config(self, thread):
        return {"configurable": {"thread_id": self.story + thread}}

    def run(self, node, given, thread="t-1", **options):
        builder = StateGraph(dict).add_node("act", node, **options).add_edge(START, "act")
        builder.compile(self.saver).invoke(given, self.config(thread))

    def retried(self, act, given=None):
        """`act(attempt)` goes through, and then its node fails once."""
        attempts = count()

        def node(state):
            act(attempt := next(attempts))
            if not attempt:
                raise ConnectionError

        self.run(node, given or {"go": 1}, retry_policy=RETRY)

    def gated(self, act, given=None):
        """`act` goes through above a gate, which is then answered."""

        def node(state):
            act(state)
            interrupt("ok?")

        self.run(node, given or {"go": 1})
        self.run(node, Command(resume=True))

    def converse(self, tool, said, *steps, thread="t-1"):
        """The model makes each step's calls together."""
        script = iter(steps)

        def model(state):
            calls = [{"name": "tool", "args": a, "id": uuid.uuid4().hex} for a in next(script, ())]
            return {"messages": [AIMessage("", tool_calls=calls)]}

        tool.__name__, tool.__doc__ = "tool", "Acts."
        builder = StateGraph(MessagesState).add_node(model).add_edge(START, "model")
        builder.add_node("tools", ToolNode([tool], handle_tool_errors=True))
        builder.add_conditional_edges(
            "model", lambda state: "tools" if state["messages"][-1].tool_calls else "__end__"
        )
        graph = builder.add_edge("tools", "model").compile(self.saver)
        graph.invoke({"messages": [("user", said)]}, self.config(thread))

    def audited(self, settings=""):
        (self.case / "twice.toml").write_text(settings)
        # In this process, which is several times quicker than `audit`.
        with open_case(find_case(self.case)) as index:
            lists = _document.sections(index, index.reviews).items()
            return _document.head(index, index.reviews) | {name: [*each] for name, each in lists}


def judged(app, stories):
    """What one audit says of each story: its duplicates' certainty, or else its worst verdict."""
    for number, story in enumerate(stories.values()):
        app.story = f"/{ascii_lowercase[number // 26]}{ascii_lowercase[number % 26]}/v1"
        story(app)
    document, names = app.audited(), list(stories)

    def name(thread):
        return names[ascii_lowercase.index(thread[1]) * 26 + ascii_lowercase.index(thread[2])]

    # The worst come first.
    found = {name(t["thread"]): t["verdict"] for t in reversed(document["threads"])}
    return found | {name(f["threads"][0]): f["certainty"] for f in reversed(duplicates(document))}


def duplicates(document):
    return [finding for finding in document["findings"] if finding["rule"] == "duplicate-effect"]


def payout(app):
    def tool(order: str, amount: float, memo: str = ""):
        app.post("/payouts", {"order": order, "amount": amount, "ccy": "EUR", "memo": memo})

    return tool


def each_on_a_thread(path, *bodies, given=None):
    def story(app):
        for n, body in enumerate(bodies):
            app.run(lambda _, body=body: app.post(path, body), given or {"n": n}, f"t-{n}")

    return story


def each_in_a_turn(path, *bodies, given=None):
    def story(app):
        for n, body in enumerate(bodies):
            app.run(lambda _, body=body: app.post(path, body), given or {"n": n})

    return story


def in_one_node(path, *bodies):
    same = Reply(body={"state": "running"})
    return lambda app: app.run(lambda _: [app.post(path, b, answer=same) for b in bodies], {"a": 1})


def in_a_retried_node(path, body):
    return lambda app: app.retried(lambda _: app.post(path, body))
