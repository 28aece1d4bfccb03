"""Whatever an export leaves out, the truth stays within what the audit says."""

import random

import pytest

from tests.audit.reconcile.exports import plain_log, stripe_balance, stripe_list, stripe_refund

STATED = "complete_from = 2020-01-01\ncomplete_to = 2200-01-01"
EXPORTS = (
    stripe_list,
    stripe_balance,
    plain_log,
    lambda *refunds: stripe_balance(*refunds, with_ids=True),
)


@pytest.mark.parametrize("seed", range(12))
def test_random_traffic_over_few_charges_and_amounts(desk, seed):
    chance, refunds, truth = random.Random(seed), [], {}
    skew = chance.choice([0, 45, -45])
    for n in range(chance.randrange(2, 9)):
        charge, cents = f"ch_{chance.randrange(6)}", chance.choice([500, 4200, 7700])
        answers = [None] * chance.randrange(3) + chance.choice([[f"re_{n}"], [f"re_{n}"], [""], []])
        answers = answers or [None]
        desk.refund(f"return-{n}", *answers, amount=f"{cents // 100}.00")
        paid = [
            answer or f"re_{n}x{place}"
            for place, answer in enumerate(answers)
            if answer is not None or chance.random() < 0.6
        ]
        refunds += [stripe_refund(id, charge, cents, skew) for id in paid]
        truth[f"return-{n}"] = len(paid)
    for export in EXPORTS:
        for each in ("", STATED):
            result = desk.audit(export(*refunds), each=each)
            assert result.records == len(refunds)
            wrong = {s: d for s, d in result.delivered.items() if not d[0] <= truth[s] <= d[1]}
            assert not wrong, (
                export,
                each,
                truth,
                [(r["id"], r["charge"], r["amount"]) for r in refunds],
            )
            assert not result.findings("orphan-record") + result.findings("not-at-provider")
