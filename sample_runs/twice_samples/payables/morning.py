"""The invoices that a queue hands the app, each on a thread of its own."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from twice_samples.payables.app import SCHEMA, Invoice, Payables
from twice_samples.payables.bank import Bank, Trouble
from twice_samples.recording import recording


def _invoice(number: int, supplier: int, total: str) -> Invoice:
    return {"number": f"INV-{number}", "supplier": f"S-{supplier}", "total": total}


INVOICES = (
    _invoice(2201, 11, "1280.00"),
    # Two suppliers ask for one amount, and one supplier for it twice.
    _invoice(2202, 12, "450.00"),
    _invoice(2203, 13, "450.00"),
    _invoice(2204, 13, "450.00"),
    _invoice(2205, 14, "7400.00"),
    _invoice(2206, 15, "312.40"),
    _invoice(2207, 16, "96.15"),
    # The rent, for two months.
    _invoice(2208, 17, "2600.00"),
    _invoice(2209, 17, "2600.00"),
    # The queue delivers the first again.
    _invoice(2201, 11, "1280.00"),
)
TROUBLES: dict[str, Trouble] = {"INV-2206": "status-503", "INV-2207": "lost-response"}


class Truth(NamedTuple):
    """The invoice of each transfer that the bank made, and of each row of the ledger."""

    transfers: list[str]
    bookings: list[str]


def record_morning(folder: Path) -> Truth:
    bank = Bank(TROUBLES)
    with TemporaryDirectory(prefix="twice-") as elsewhere, bank.running():
        app = Payables(bank.url, Path(elsewhere, "books.sqlite"))
        with closing(sqlite3.connect(app.books)) as books:
            books.executescript(SCHEMA)
            with recording(folder, settings=False) as checkpointer:
                graph = app.graph().compile(checkpointer, name="payables")
                for number, invoice in enumerate(INVOICES, start=1):
                    config: RunnableConfig = {"configurable": {"thread_id": f"job-{number:02}"}}
                    if "__interrupt__" in graph.invoke({"invoice": invoice}, config):
                        graph.invoke(Command(resume="yes"), config)
            bookings = [number for (number,) in books.execute("SELECT invoice_no FROM ledger")]
    return Truth(list(bank.transfers.values()), bookings)
