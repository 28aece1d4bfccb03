"""Who wrote a value, in real graphs."""

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send

from tests.audit.values.graphs import Open
from twice_audit.cases import find_case, follow, follow_amount, open_case
from twice_audit.model.errors import AuditError
from twice_cli.show import show
from twice_report.traces import writer


def row(**nodes):
    return StateGraph(Open).add_sequence(nodes.items()).add_edge(START, next(iter(nodes)))


def traces(bench, *paths):
    with (
        open_case(find_case(bench.folder)) as case,
        case.saved_state(case.thread("t").run.history) as state,
    ):
        return [follow(state, case.thread("t").run, path, None) for path in paths]


def writers(bench, *paths):
    return [writer(trace.hops[-1]) for trace in traces(bench, *paths)]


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
