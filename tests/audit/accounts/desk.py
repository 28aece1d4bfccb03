"""A support desk whose conversations and exports a test writes itself."""

import csv
import sqlite3
from datetime import UTC, datetime, timedelta
from itertools import count

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from twice_audit.cases import find_case, open_case

POLICY = '[[approval]]\nkind = "refund"\nabove = "100"\ncurrency = "USD"\n'


class Model(GenericFakeChatModel):
    def bind_tools(self, *tools, **options):
        return self


class Desk:
    def __init__(self, folder):
        self.folder = folder
        self.saver = SqliteSaver(sqlite3.connect(folder / "db.sqlite", check_same_thread=False))
        self.ids = count(1)

    def pay(self, order_id, amount):
        return f"Refund re_{next(self.ids)} issued for ${amount:.2f}"

    def chat(self, *steps, thread="t", say="Broken", answers=(), given=(), run=None, **options):
        """Each step is the arguments of the calls that the model makes together."""

        @tool
        def issue_refund(order_id: str, amount: float, sku: str = "", reason: str = ""):
            """Refund."""
            return self.pay(order_id, amount)

        replies = [
            AIMessage("", tool_calls=[call(f"call_{n}", each) for n, each in enumerate(step)])
            for step in steps
        ]
        model = Model(messages=iter([*replies, AIMessage("Done")]))
        agent = create_agent(model, [issue_refund], checkpointer=self.saver, **options)
        config = {"configurable": {"thread_id": thread}}
        agent.invoke({"messages": [*given, ("user", say)]}, config, **(run or {}))
        for answer in answers:
            resume = None if answer is None else Command(resume=answer)
            agent.invoke(resume, config | {"metadata": {"approver": "lead-west"}})

    def audit(self, export=None, settings=""):
        if export:
            (self.folder / "export.csv").write_text(export)
            settings += '[[provider_log]]\npath = "export.csv"\n'
        (self.folder / "twice.toml").write_text(
            f'[evidence]\ncheckpoints = ["db.sqlite"]\n{settings}'
        )
        with open_case(find_case(self.folder)) as audited:
            self.effects, self.register = list(audited.effects()), list(audited.register())
            self.totals = audited.totals()
            self.paid = sum(money.amount for _, money in audited.paid())
            return sorted(
                (
                    f.rule,
                    f.certainty,
                    *(f"{p.confirmed:.0f}+{p.possible:.0f}" for p in (*f.excess, *f.owed)),
                )
                for f in audited.findings()
                if f.severity != "info"
            )


def call(id, arguments):
    return {"id": id, "name": "issue_refund", "args": arguments}


def refund(amount, order="A-1", **more):
    return {"order_id": order, "amount": amount, **more}


def at(hours):
    return f"{datetime.now(UTC) + timedelta(hours=hours):%Y-%m-%d %H:%M:%S}"


def history(*refunds, charged=100):
    rows = [f"txn_0,charge,ch_1,{charged},usd,{at(-48)},Order A-1001"]
    rows += (
        f"txn_{n},refund,ch_1,-{x},usd,{at(hours)}," for n, (x, hours) in enumerate(refunds, 1)
    )
    rows.append(f"txn_99,payout,po_1,-5,usd,{at(200)},")
    return "\n".join(["id,Type,Source,Amount,Currency,Created (UTC),Description", *rows])


def payments(refunded):
    return (
        "id,Created date (UTC),Amount,Amount Refunded,Currency,Status,order (metadata)\n"
        f"ch_1,{at(-48)},100.00,{refunded},usd,Paid,A-1\nch_2,{at(48)},9.00,0.00,usd,Paid,A-2\n"
    )


def report(*rows):
    """With the default columns of Stripe's itemized report, which have no id of a charge."""
    head = "balance_transaction_id,created_utc,currency,gross,reporting_category,description"
    rows = ((-48, 100, "charge", "Order A-1001"), *rows, (200, -5, "payout", ""))
    lines = (f"txn_{n},{at(t)},usd,{x},{what},{text}" for n, (t, x, what, text) in enumerate(rows))
    return "\n".join([head, *lines])


def back(hours, amount, order="A-1001"):
    return hours, -amount, "refund", f"REFUND FOR CHARGE (Order {order})" if order else ""


def bounced(hours, amount, order="A-1001"):
    return hours, amount, "refund_failure", f"Order {order}" if order else ""


def timed_out(*_):
    return "Error: timed out"


def keep_ids(export, *kept):
    """Takes the other ids out of an itemized report."""
    rows = list(csv.DictReader(export.read_text().splitlines()))
    kept = ("balance_transaction_id", *kept)
    columns = [name for name in rows[0] if name in kept or not name.endswith("_id")]
    with export.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
