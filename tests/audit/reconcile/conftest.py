from contextlib import suppress

import pytest

import twice
from tests.bench import RETRY, chain
from twice_audit import _document
from twice_audit._case import find_case
from twice_audit._opening import open_index
from twice_audit._reviews.overlay import Reviews


class Desk:
    """Runs refunds whose answers are scripted, and audits them against given logs."""

    def __init__(self, bench):
        self.bench = bench

    def refund(self, subject, *answers, amount="42.00", thread=None, kind="refund", **declared):
        """Each answer is an id, "" for a success with none, or None for a lost response."""
        script = list(answers)

        def pay(state):
            if not script:
                raise ConnectionError
            currency = amount and "USD"
            with twice.effect(kind, subject, amount=amount, currency=currency, **declared) as call:
                if (answer := script.pop(0)) is None:
                    raise ConnectionError
                call.applied(answer or None)

        graph = chain(pay, retry_policy=RETRY)
        with suppress(ConnectionError):
            self.bench.invoke(graph, {"item": subject}, thread or subject)
        return graph, script

    def audit(self, *logs, each="", more="", history_only=False):
        bench = self.bench
        settings = f'[evidence]\ncheckpoints = ["{bench.database}"]\n' if history_only else ""
        folder = bench.folder.with_name("history") if history_only else bench.folder
        folder.mkdir(exist_ok=True)
        for number, log in enumerate(logs):
            (folder / f"log{number}").write_bytes(log.encode() if isinstance(log, str) else log)
            settings += f'[[provider_log]]\npath = "log{number}"\n{each}\n'
        (folder / "twice.toml").write_text(settings + more)
        with open_index(find_case(folder)) as index:
            reviews = Reviews((), index)
            lists = {name: list(rows) for name, rows in _document.sections(index, reviews).items()}
            return Reconciled(_document.head(index, reviews) | lists)


class Reconciled:
    def __init__(self, document):
        self.records = document["totals"]["provider_records"]
        self.excess = document["totals"]["excess"]
        self.logs = document["provider_logs"]
        self.effects = {effect["subject"]: effect for effect in document["effects"]}
        self.delivered = {s: tuple(e["delivered"].values()) for s, e in self.effects.items()}
        self._findings = document["findings"]

    def bases(self, subject):
        return {record["id"]: record["basis"] for record in self.effects[subject]["records"]}

    def findings(self, rule):
        return [finding for finding in self._findings if finding["rule"] == rule]

    def grades(self, rule):
        return [(f["severity"], f["certainty"], f["threads"]) for f in self.findings(rule)]

    def gaps(self, text):
        found = (gap for gap in self.findings("evidence-gap") if text in gap["message"])
        return sorted(gap["threads"] for gap in found)


@pytest.fixture
def desk(bench):
    return Desk(bench)
