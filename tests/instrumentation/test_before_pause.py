"""What a tool's code does on its way to `interrupt()`."""

import asyncio
from collections import Counter
from unittest.mock import AsyncMock, Mock

import pytest

from twice._langgraph.before_pause import may_have_acted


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
        ("pass", False),
        ("print(order)\nbank.log.info('refund %s', order)", False),
        ("found = bank.get_refund(order)\nrefund = str(found.refund)", False),
        ("lines = []\nlines.append(order)\namount += 1", False),
        ("balances[order] = amount", False),
        ("bank.execute('SELECT 1 FROM t WHERE id = ?', [order])", False),
        ("question = Refund(order)", False),
        ("if amount < 1:\n return bank.refund(order)", False),
        ("if amount < 1:\n bank.refund(order)\nelse:\n interrupt()", False),
    ],
)
def test_only_a_deed_on_the_way_to_the_pause_counts(code, acts):
    lines = [*code.splitlines(), "interrupt(f'Refund {order}?')", "bank.refund(order)"]
    app = {"made": [], "balances": Counter(), "later": AsyncMock(), "interrupt": interrupt}
    app |= dict.fromkeys(("bank", "issue_refund", "Refund"), Mock())
    exec("def helper(x): inner(x)\ndef inner(x): made.append(x)\ndef wording(x): x.upper()", app)
    exec("\n ".join(["async def tool(order, amount):", *lines]), app)
    with pytest.raises(InterruptedError) as pause:
        asyncio.run(app["tool"]("A-17", 5))
    assert may_have_acted(pause.value) == acts
