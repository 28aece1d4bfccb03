"""For the tests that close an audit: the command in this process, and a case with an incident."""

import contextlib
import io
import json
import sys
from dataclasses import dataclass
from unittest import mock

from tests.bench import RETRY, chain
from twice_cli import main

LOG = '[[provider_log]]\npath = "provider.csv"\n'


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def said(self):
        """All that it printed, with the terminal's line breaks taken out."""
        return " ".join(f"{self.out} {self.err}".split())


def command(*arguments):
    """`twice ARGUMENTS`, less the second that a new interpreter takes."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["twice", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit:
            status = exit.code
    return Ran(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def succeeds(*arguments):
    ran = command(*arguments)
    assert ran.status == 0, ran.said
    return ran


def audited(case, *flags):
    return json.loads(succeeds("audit", case, "--format=json", "--fail-on=never", *flags).out)


def finding(case, rule="duplicate-effect", subject="order-1", **more):
    wanted = {"rule": rule, "subject": subject, **more}
    found = audited(case)["findings"]
    (only,) = (f for f in found if all(f.get(name) == value for name, value in wanted.items()))
    return only


def mark(case, id, status, *more, by="Ana", why="Checked with the bank."):
    """Returns the review's id."""
    flags = ("--case", case, "--as", status, "--by", by, "--why", why)
    return succeeds("review", "mark", id, *flags, *more).out.split()[1]


def refund(bench, thread, subject, *faults, key=None):
    """One thread that refunds 42.00 USD, and retries after each fault."""

    def pay(state):
        bench.pay(subject, key=key)

    for fault in faults:
        bench.provider.fail(subject, fault)
    bench.invoke(chain(pay, retry_policy=RETRY), {"item": subject}, thread)
