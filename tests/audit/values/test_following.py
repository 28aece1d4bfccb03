"""Who wrote a value, in real graphs."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

import twice
from tests.audit.values.graphs import Open
from tests.bench import config
from twice_audit.cases import find_case, follow, follow_amount, open_case
from twice_audit.model.errors import AuditError
from twice_cli.show import show
from twice_report.traces import course, writer


def row(**nodes):
    return StateGraph(Open).add_sequence(nodes.items()).add_edge(START, next(iter(nodes)))


def traces(bench, *paths, at=None):
    with (
        open_case(find_case(bench.folder, checkpoints=bench.database)) as case,
        case.saved_state(case.thread("t").run.history) as state,
    ):
        return [follow(state, case.thread("t").run, path, at) for path in paths]


def writers(bench, *paths, at=None):
    return [writer(trace.hops[-1]) for trace in traces(bench, *paths, at=at)]


def test_each_part_has_its_own_writer_however_it_moves(bench):
    graph = row(
        price=lambda s: {"data": [{**s["data"][0], "sum": 42}]},
        prepend=lambda s: {"data": [{"sku": "new", "sum": 7}, *s["data"]]},
        echo=lambda s: {"data": s["data"], "copy": {"owed": s["data"][1]["sum"], "ok": True}},
    )
    bench.invoke(graph, {"data": [{"sku": "old", "ok": True}]})
    found = writers(bench, "data.1.sku", "data.-1.sum", "data.0.sum", "copy.owed", "copy.ok")
    assert found == ["the input", "`price`", "`prepend`", "`price`", "`echo`"]


def test_a_sum_leads_to_its_parts_and_an_entry_through_its_send(bench):
    graph = row(plan=lambda _: {"copy": 55})
    graph.add_node("line", lambda job: {"total": job["n"], "rows": [job]})
    graph.add_conditional_edges(
        "plan", lambda s: [Send("line", {"n": n}) for n in (s["data"], s["copy"])]
    )
    bench.invoke(graph, {"data": 40})
    assert writers(bench, "rows.0.n", "rows.1.n") == ["the input", "`plan`"]
    (total,) = traces(bench, "total")
    assert (total.value, total.hops[-1].act) == ("95", "merged")
    assert [lead.value for lead in total.leads][-2:] == ["40", "55"]


@pytest.mark.parametrize("keeps_state", [None, True])
def test_through_a_subgraph_that_a_node_calls_under_other_names(bench, keeps_state):
    inner = row(tax=lambda s: {"copy": {"net": s["data"], "tax": 19}}).compile(keeps_state)
    outer = row(call=lambda s: {"copy": inner.invoke({"data": s["data"]["net"]})["copy"]})
    bench.invoke(outer, {"data": {"net": 100}})
    assert writers(bench, "copy.net", "copy.tax") == ["the input", "`call > tax`"]


def test_a_command_for_the_parent_is_its_inner_nodes(bench):
    inner = row(leave=lambda _: Command(graph=Command.PARENT, update={"copy": 77})).compile()
    bench.invoke(row(sub=inner), {"data": 1})
    assert writers(bench, "copy") == ["`sub > leave`"]


def test_steps_that_were_not_saved_name_no_writer(bench):
    graph = row(a=lambda _: {"copy": 42}, b=lambda _: {"data": 1})
    bench.invoke(graph, {}, durability="exit")
    assert traces(bench, "copy")[0].hops[-1].act == "unsaved"


def test_an_entrypoints_amount_comes_from_a_task(bench):
    @task
    def price(_):
        return {"amount": "17.50"}

    @task
    def pay(amount):
        bench.pay(amount=amount)

    def desk(order):
        pay(price(order).result()["amount"]).result()

    bench.invoke(lambda saver: entrypoint(saver)(desk), {"order": "order-1"})
    with open_case(find_case(bench.folder)) as case:
        report = case.thread("t")
        with case.saved_state(report.run.history) as state:
            trace = follow_amount(state, report.run, report.effects[0].requests[0])
    assert writer(trace.hops[-1]) == "`price`"


def test_in_the_terminal(wrong_amounts, capsys):
    show("fork-bad", case=str(wrong_amounts), path="payout.to")
    printed = capsys.readouterr().out
    assert "payout.to: ***" in printed
    assert "Written by `pricing > convert`" in printed
    show("edit-bad", case=str(wrong_amounts))
    assert "now payout.money.amount: 4200" in capsys.readouterr().out
    with pytest.raises(AuditError, match=r"no `payout.sum`. Its fields are .*`claim`"):
        show("fork-bad", case=str(wrong_amounts), path="payout.sum")


def test_a_value_that_is_changed_and_changed_back_is_the_last_changers(bench):
    graph = row(up=lambda _: {"data": {"sum": 99}}, down=lambda _: {"data": {"sum": 42}})
    bench.invoke(graph, {"data": {"sum": 42}})
    assert writers(bench, "data.sum") == ["`down`"]


def test_each_branch_of_a_fork_has_its_own_writer(bench):
    graph = row(price=lambda _: {"data": 42}, bill=lambda s: {"copy": {"sum": s["data"]}})
    first = bench.invoke(graph, {}) and bench.history(graph)[0].config["configurable"]
    with bench.graph(graph) as app:
        at = config(at=bench.checkpoint_before(graph, "bill"))
        at["configurable"]["checkpoint_ns"] = ""
        app.invoke(None, app.update_state(at, {"data": 4200}))
    assert writers(bench, "copy.sum") == ["a state edit"]
    assert writers(bench, "copy.sum", at=first["checkpoint_id"]) == ["`price`"]


def test_a_commands_update_is_the_writer_of_what_the_resumed_node_copies(bench):
    graph = row(gate=lambda s: interrupt("?") and {"copy": s["data"]})
    bench.invoke(graph, {"data": 42})
    bench.invoke(graph, Command(resume=True, update={"data": 4200}))
    assert writers(bench, "data", "copy") == ["a Command's update"] * 2


def test_an_edit_of_a_tool_call_keeps_the_models_other_arguments(bench):
    def call(amount):
        asked = {"id": "c", "name": "refund", "args": {"order": "o-1", "amount": amount}}
        return {"messages": [AIMessage("", id="m", tool_calls=[asked])]}

    graph = StateGraph(MessagesState).add_node("agent", lambda _: call(42))
    with bench.graph(graph.add_edge(START, "agent")) as app:
        app.invoke({"messages": [("user", "Refund me")]}, config())
        app.update_state(config(), call(4200))
    paths = (f"messages.1.tool_calls.0.args.{name}" for name in ("amount", "order"))
    found = writers(bench, *paths, "messages.0.content", "messages.0")
    assert found == ["a state edit", "the model in `agent`", "the input", "the input"]


def test_a_long_loop_needs_no_deep_stack(bench):
    graph = row(lap=lambda s: {"total": 1, "data": s["data"]})
    graph.add_conditional_edges("lap", lambda s: "lap" if s["total"] < 1100 else END)
    twice.uninstrument()
    with bench.graph(graph) as app:
        app.invoke({"data": {"sum": 42}}, {**config(), "recursion_limit": 2000})
    (trace,) = traces(bench, "data.sum")
    assert [words for _, words in course(trace)] == [
        "The input wrote `data.sum`",
        "`lap` passed it on",
    ]
