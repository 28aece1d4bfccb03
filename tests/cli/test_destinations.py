"""`twice destinations`."""

import json

from langchain_core.tools import tool
from typer.testing import CliRunner

from tests.bench import chain
from twice_cli.commands import app


def destinations(*arguments):
    call = ["destinations", *map(str, arguments)]
    result = CliRunner().invoke(app, call, catch_exceptions=False)
    assert result.exit_code == 0
    return " ".join(result.output.split())


def test_it_tells_what_was_read_where_and_how_often(demo_cases):
    output = destinations(demo_cases / "undeclared")
    assert "/transfers/status route, 21 requests in 10 threads role read" in output
    assert (
        "POST 127.0.0.1/transfers route, 12 requests in 10 threads role presumed write "
        "references `remittance.invoiceNumber` (INV-2201), `creditor.supplierId` (S-11) "
        "amount `instructedAmount.value` in major units, "
        "currency from `instructedAmount.currency` (1,280.00 EUR)"
    ) in output
    assert "INSERT /ledger table, 10 requests in 10 threads" in output


def test_json_has_the_same(demo_cases):
    document = json.loads(destinations(demo_cases / "undeclared", "--format", "json"))
    by_route = {each["route"]: each for each in document["destinations"]}
    ledger = by_route["INSERT /ledger"]
    (reading,) = ledger["readings"]
    assert (ledger["channel"], ledger["requests"], ledger["threads"]) == ("sql", 10, 10)
    assert set(ledger["settings"].values()) == {None}
    assert reading["references"] == ["invoice_no", "supplier_id"]
    assert (reading["amount"], reading["units"]) == ("amount_cents", "minor")
    assert (reading["latest"]["thread"], reading["latest"]["amount"]) == ("job-10", "1280.00")
    assert by_route["INSERT /invoices"]["readings"][0]["idempotent"]


def test_nothing_is_inferred_of_a_declared_effect(demo_cases):
    output = destinations(demo_cases / "guarded")
    assert "/refunds route" in output
    assert "role declared amount declared (" in output


def test_checkpoints_alone_say_how_to_get_more(demo_cases):
    output = destinations("--checkpoints", demo_cases / "undeclared" / "checkpoints.sqlite")
    assert "0 destinations Checkpoints do not show" in output


def test_a_tool_whose_work_was_not_seen_is_listed_and_can_be_marked(bench):
    @tool
    def issue_refund(order_id: str, amount: int):
        """Pays."""

    def act(state):
        issue_refund.invoke({"order_id": "A-17", "amount": 250})

    bench.invoke(chain(act), {})
    assert (
        "TOOL /issue_refund tool, 1 request in 1 thread role write references `order_id` (A-17) "
        "amount `amount` (250), in major or minor units: not priced"
    ) in destinations(bench.folder)
    bench.settings('[routes]\nreads = ["TOOL /issue_refund"]')
    assert "role read twice.toml role" in destinations(bench.folder)
