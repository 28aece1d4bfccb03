"""What a tool's code does on its way to `interrupt()`."""

import asyncio
from collections import Counter
from unittest.mock import AsyncMock, Mock

import pytest

from twice._langgraph.before_pause import may_have_acted

HELPERS = """
import io
def helper(x): inner(x)
def inner(x): made.append(x)
def wording(x): x.upper()
def make_text(x): return x
def refund_fee(x): return x / 10
def note_refund(x): print(x)
def send_receipt(x): bank.go(x)
class Bank:
 paid = []
 def settle_up(self, x): self.paid.append(x)
 def create_summary(self, x): return x
mock_bank = Bank()
"""


def interrupt(*_):
    raise InterruptedError


@pytest.mark.parametrize(
    ("code", "acts"),
    [
        ("made.append({'order': order, 'n': len(order)})", True),
        ("receipt = bank.refund(order, amount=amount * 2)", True),
        ("await later.send_money(*[order], **{'n': 1})", True),
        ("balances[order] -= amount", True),
        ("cursor = bank.cursor()\ncursor.execute('INSERT INTO t VALUES (?)', [order])", True),
        ("for line in order:\n bank.charge(line)", True),
        ("if amount:\n issue_refund(order)", True),
        ("try:\n bank.pay(order)\nexcept OSError:\n pass", True),
        ("helper(order)", True),
        ("wording(order)", False),
        ("async def refund():\n interrupt()\n made.append(1)\nawait refund()", False),
        ("def refund():\n interrupt()\n made.append(1)\nrefund()", False),
        ("account = shop['accounts'][order]\naccount['paid'] += amount", True),
        ("rows = shop['refunds']\nrows.append(order)", True),
        ("receipt = mock_bank.settle_up(order)", True),
        ("send_receipt(order)", True),
        ("if order not in made:\n made.append(order)\n bank.refund(order)", False),
        ("if order not in balances:\n bank.refund(order)", True),
        ("asked = {'notes': []}\nasked['notes'].append(order)", False),
        ("asked = {'text': 'Refund'}\nasked['text'] += order", False),
        ("text = io.StringIO()\ntext.write(order)", False),
        ("table = Refund()\ntable.add_row(order)\ntable.rows.append(order)", False),
        ("parts = []\nparts.append(order)\ncount = lambda: len(parts)", False),
        ("text = make_text(order) + mock_bank.create_summary(order)", False),
        ("fee = refund_fee(amount)", False),
        ("note_refund(order)", False),
        ("bank.audit_log.append(order)\nbank.metrics.increment('asked')", False),
        ("pass", False),
        ("print(order)\nbank.log.info('refund %s', order)", False),
        ("found = bank.get_refund(order)\nrefund = str(found.refund)", False),
        ("lines = []\nlines.append(order)\namount += 1", False),
        ("balances[order] = amount", False),
        ("bank.execute('SELECT 1 FROM t WHERE id = ?', [order])", False),
        ("query = 'SELECT 1'\nrows = bank.execute(query)", False),
        ("found = bank.orders().list(id=order).execute()", False),
        ("question = Refund(order)", False),
        ("if amount < 1:\n return bank.refund(order)", False),
        ("if amount < 1:\n bank.refund(order)\nelse:\n interrupt()", False),
    ],
)
def test_only_a_deed_on_the_way_to_the_pause_counts(tmp_path, code, acts):
    lines = [*code.splitlines(), "interrupt(f'Refund {order}?')", "bank.refund(order)"]
    app = {"made": [], "balances": Counter(), "later": AsyncMock(), "interrupt": interrupt}
    app |= dict.fromkeys(("bank", "issue_refund", "Refund"), Mock())
    app["shop"] = {"accounts": {"A-17": Counter()}, "refunds": []}
    file = tmp_path / "app.py"
    file.write_text(HELPERS + "\n ".join(["async def tool(order, amount):", *lines]))
    exec(compile(file.read_text(), file, "exec"), app)
    with pytest.raises(InterruptedError) as pause:
        asyncio.run(app["tool"]("A-17", 5))
    assert may_have_acted(pause.value) == acts


def test_a_librarys_wrapper_is_no_part_of_the_tool(tmp_path):
    file = tmp_path / "site-packages" / "tracer.py"
    file.parent.mkdir()
    file.write_text("def traced(run, tool):\n run.post()\n tool()")
    library = {"__name__": "tracer"}
    exec(compile(file.read_text(), file, "exec"), library)
    with pytest.raises(InterruptedError) as pause:
        library["traced"](Mock(), interrupt)
    assert not may_have_acted(pause.value)
