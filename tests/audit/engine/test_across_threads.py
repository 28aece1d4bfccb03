"""Work that looks across threads misses nothing, however many share a name."""

import csv

import twice
from tests.bench import chain
from twice_audit import _rules
from twice_audit._effects import record_matches
from twice_audit._rules.rule import Rule, SharedKey


def declare(bench, thread, requests):
    def pay(state):
        for subject, key, outcome in requests:
            with twice.effect("refund", subject, key=key, amount="1", currency="USD") as call:
                outcome(call)

    bench.invoke(chain(pay), {}, thread)


def write_log(bench, *rows, amount="1"):
    with bench.log.open("w", newline="") as file:
        header = ["id", "subject", "key", "created", "kind", "amount", "currency"]
        rest = ["2026-04-13T10:00:00Z", "refund", amount, "USD"]
        csv.writer(file).writerows([header, *([*row, *rest] for row in rows)])


def test_a_rule_is_handed_each_group_once_until_it_changes(bench, monkeypatch):
    handed = []

    def check(shared):
        handed.append((shared.key, [effect.subject for effect in shared.effects]))
        return iter(())

    def keys(effect):
        return [effect.subject[0]]

    rule = Rule("by-letter", "", check, looks_at=SharedKey, keys=keys, nature="note")
    monkeypatch.setitem(_rules.RULES, rule.name, rule)
    monkeypatch.setattr(_rules, "_looking_at", lambda subject: [rule] * (subject is SharedKey))
    for subjects in (["a1", "a2", "b1", "c1"], ["b2"]):
        for subject in subjects:
            declare(bench, subject, [(subject, subject, str)])
        bench.audit("a1")
    assert handed == [("a", ["a1", "a2"]), ("b", ["b1", "b2"])]


def test_a_key_collides_after_many_refused_uses(bench):
    declare(bench, "a", [("order-1", "k", lambda call: call.refused())] * 30)
    declare(bench, "b", [("order-2", "k", str)])
    declare(bench, "c", [("order-3", "k", str)])
    assert bench.audit("c").finding("key-collision").threads == ("b", "c")


def test_a_record_finds_its_effect_behind_hundreds_of_requests_under_its_key(bench):
    declare(bench, "a", [("order-1", "k", str)] * 210)

    def pay(state):
        with twice.effect("refund", "order-2", key="k", amount="2", currency="USD"):
            pass

    bench.invoke(chain(pay), {}, "b")
    write_log(bench, ["re_1", "", "k"], amount="2")
    (effect,) = bench.audit("b", log=True).report.effects
    assert [(match.record.id, match.basis) for match in effect.matches] == [("re_1", "key")]


def test_a_key_of_too_many_effects_to_compare_leaves_a_gap(bench, monkeypatch):
    monkeypatch.setattr(record_matches, "_CROWD", 3)
    declare(bench, "a", [(f"order-{number}", "k", str) for number in range(5)])
    write_log(bench, ["re_1", "", "k"])
    with bench.index(log=True) as index:
        assert ["does not settle" in gap.what for gap in index.case_gaps()] == [True]


def test_a_row_with_no_id_finds_its_twin_among_many_of_one_amount(bench, tmp_path):
    declare(bench, "a", [("order-99", "k", str)])
    write_log(bench, *([f"re_{n}", f"order-{n}", ""] for n in range(100)))
    (bench.folder / "other.csv").write_text("Order,When,Sum\norder-99,2026-04-13T10:00:00Z,1\n")
    bench.settings("""
        [[provider_log]]
        path = "provider.csv"
        [[provider_log]]
        path = "other.csv"
        kind = "refund"
        currency = "USD"
        columns = { subject = "Order", created = "When", amount = "Sum" }
    """)
    with bench.index() as index:
        assert index.totals().provider_records == 100
