from tests.closing import audited


def test_each_control_thread_shows_its_one_rule(demo_cases):
    result = audited(demo_cases / "controls")
    alarms = [f for f in result["findings"] if f["severity"] != "info"]
    assert sorted((*f["threads"], f["rule"], f["certainty"]) for f in alarms) == [
        ("refund-201", "unapproved-effect", "confirmed"),
        ("refund-202", "differs-from-approval", "confirmed"),
        ("refund-203", "not-at-provider", "confirmed"),
        ("refund-204", "paid-but-failed", "confirmed"),
        ("refund-205", "orphan-record", "confirmed"),
    ]
    assert result["totals"]["verdicts"] == {
        "incident": 3,
        "at-risk": 2,
        "inconclusive": 0,
        "clean": 1,
    }
    assert result["provider_logs"][0]["unmatched"] == {"rows": 1, "sums": {"USD": "310.00"}}
