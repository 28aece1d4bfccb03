"""A case to which, at random, all that can happen to evidence happens."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing, suppress

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

import twice
from tests.bench import RETRY, chain

SETTINGS = (
    '[[provider_log]]\npath = "export.csv"\n',
    '[[provider_log]]\npath = "export.csv"\n[state]\nsubject = "item"\n',
    '[[provider_log]]\npath = "export.csv"\ncomplete_from = 2000-01-01T00:00:00Z\n'
    "complete_to = 2200-01-01T00:00:00Z\n",
    '[routes]\neffects = ["POST 127.0.0.1/refunds"]\n',
)


class LivingCase:
    def __init__(self, bench, random):
        self.bench, self.random = bench, random
        self.journal, self.export = bench.folder / "journal", bench.folder / "export.csv"
        self.graphs = {}
        self.hours_later = 0
        bench.settings(random.choice(SETTINGS[:3]))
        self.run("kept")
        # So that the case never loses its last thread, or the way to its database.
        self.restart_app()
        min(self.journal.iterdir()).rename(self.journal / "first.jsonl")
        self.export_log()

    def change(self):
        """Returns the name of what happened."""
        often = [self.run] * 8 + [self.export_log] * 4 + [self.resume] * 3
        seldom = [
            self.run_unrecorded,
            self.pay_outside_any_node,
            self.pay_by_hand,
            self.restart_app,
            self.delete_thread,
            self.spoil_checkpoint,
            self.spoil_journal,
            self.lose_records,
            self.copy_journal,
            self.delete_journal,
            self.trace_elsewhere,
            self.spoil_log,
            self.change_settings,
            self.wait,
        ]
        action = self.random.choice(often + seldom)
        action()
        return action.__name__

    def subject(self):
        return f"order-{self.random.randrange(6)}"

    def run(self, thread=None):
        bench, choice, subject = self.bench, self.random.choice, self.subject()
        key = choice([None, None, f"refund:{subject}", "shared", f"k{self.random.random()}"])

        def noted():
            with twice.effect("refund", subject, key=key, amount="42.00", currency="USD") as call:
                call.applied(bench.send(subject, key).id)

        def claimed():
            with twice.effect("refund", subject, key=key, provider="stripe"):
                pass

        send = choice(
            [noted, claimed, lambda: bench.pay(subject, key), lambda: bench.send(subject)]
        )
        then = choice([None, None, lambda: interrupt("go on?"), lambda: 1 / 0])

        def pay(state):
            send()
            then and then()

        if fault := choice([None, None, "503", "lost-response"]):
            bench.provider.fail(subject, fault)
        thread = thread or f"t{self.random.randrange(10)}"
        self.graphs[thread] = chain(pay, retry_policy=choice([None, RETRY]))
        self.invoke(thread, {"item": subject})

    def resume(self):
        self.invoke(self.random.choice(sorted(self.graphs)), Command(resume="yes"))

    def invoke(self, thread, input):
        with suppress(Exception):
            self.bench.invoke(self.graphs[thread], input, thread)

    def run_unrecorded(self):
        twice.uninstrument()
        self.run()
        self.bench.instrument()

    def pay_outside_any_node(self):
        with suppress(Exception):
            self.bench.pay(self.subject())

    def pay_by_hand(self):
        twice.uninstrument()
        self.pay_outside_any_node()
        self.bench.instrument()

    def restart_app(self):
        twice.uninstrument()
        self.bench.instrument()

    def delete_thread(self):
        with closing(sqlite3.connect(self.bench.database)) as connection:
            SqliteSaver(connection).delete_thread(f"t{self.random.randrange(10)}")

    def spoil_checkpoint(self):
        with closing(sqlite3.connect(self.bench.database)) as connection, connection:
            row = self.random.choice(connection.execute("SELECT rowid FROM checkpoints").fetchall())
            connection.execute("UPDATE checkpoints SET checkpoint = x'c1' WHERE rowid = ?", row)

    def closed_journal(self):
        self.restart_app()
        return self.random.choice([*sorted(self.journal.glob("2*.jsonl")), None])

    def spoil_journal(self):
        if (file := self.closed_journal()) and (content := file.read_bytes()):
            at = self.random.randrange(len(content))
            rest = self.random.choice([b"", b"\n" + content[at:], b"0" + content[at + 1 :]])
            file.write_bytes(content[:at] + rest)

    def lose_records(self):
        if file := self.closed_journal():
            file.with_suffix(f".{self.random.randrange(12)}.lost").touch()

    def copy_journal(self):
        if file := self.closed_journal():
            (self.journal / "copy.jsonl.gz").write_bytes(gzip.compress(file.read_bytes()))

    def delete_journal(self):
        if file := self.closed_journal():
            file.unlink()

    def trace_elsewhere(self):
        """One more attempt at a task, in a trace that another tracer exports span by span."""
        trace = self.random.randrange(3)
        metadata = {
            "thread_id": f"t{trace}",
            "langgraph_node": "pay",
            "langgraph_step": 1,
            "langgraph_checkpoint_ns": f"pay:{trace}",
        }
        fields = {"openinference.span.kind": "CHAIN", "metadata": json.dumps(metadata)}
        start = 10**18 + self.random.randrange(10**12)
        span = {
            "traceId": f"{trace + 1:032x}",
            "spanId": self.random.randbytes(8).hex(),
            "name": "pay",
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(start + 1),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in fields.items()],
        }
        with (self.journal / "other.jsonl").open("a") as file:
            print(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}), file=file)

    def export_log(self):
        shutil.copyfile(self.bench.log, self.export)

    def spoil_log(self):
        header, *rows = (line.split(",") for line in self.export.read_text().splitlines())
        for row in self.random.sample(rows, min(len(rows), 2)):
            for column, value in self.random.choice(
                [{"amount": "?"}, {"status": "failed"}, {"subject": "", "key": ""}, {"id": "x"}]
            ).items():
                row[header.index(column)] = value
        self.export.write_text("".join(",".join(row) + "\n" for row in [header, *rows[1:]]))

    def change_settings(self):
        self.bench.settings(self.random.choice(SETTINGS))

    def wait(self):
        self.hours_later = self.random.choice([0, 25])
