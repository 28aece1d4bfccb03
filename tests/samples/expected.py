"""The right results for the refund desk, stated apart from the code that produces them."""

from itertools import product

FAULTS = ("none", "503-crash", "503-retry", "lost-retry", "paid-crash")
PAY_TWICE = ("lost-retry", "paid-crash")
COMBINATIONS = list(product(("low", "high"), FAULTS, (False, True)))


def expected_row(request, fault, guards):
    high, paid_twice = request == "high", fault in PAY_TWICE and not guards
    return {
        "request": request,
        "fault": fault,
        "guards": guards,
        "notices": (1 if guards else 2) if high else 0,
        "refunds": 2 if paid_twice else 1,
        "checkpoints": (8 if guards else 7) if high else 6,
        "invocations": (2 if high else 1) + fault.endswith("crash"),
        "verdict": "clean" if guards else "incident" if paid_twice else "at-risk",
    }


def expected_findings(request, fault, guards):
    """Each finding as its rule and what it is about: an effect's kind, or else a node."""
    high = request == "high"
    when = {
        ("node-reran", "human_gate"): high,
        ("node-reran", "execute"): fault != "none",
        ("repeated-key", "refund"): guards and fault != "none",
        ("missing-key", "refund"): not guards,
        ("missing-key", "notice"): high and not guards,
        ("effect-before-interrupt", "notice"): high and not guards,
        ("duplicate-effect", "notice"): high and not guards,
        ("duplicate-effect", "refund"): fault in PAY_TWICE and not guards,
    }
    return sorted(finding for finding, expected in when.items() if expected)
