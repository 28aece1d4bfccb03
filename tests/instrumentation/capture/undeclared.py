"""An app that declares nothing, in the shapes that repeat its work."""

import uuid
from itertools import count

import requests
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy

from tests.instrumentation.capture.wire import Reply
from twice_audit import audit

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
        return audit(self.case).to_dict()


def duplicates(document):
    return [finding for finding in document["findings"] if finding["rule"] == "duplicate-effect"]
