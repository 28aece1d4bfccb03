"""Fields that are in no vocabulary, known by their values and by where those come from."""

import uuid

import pytest

from tests.instrumentation.capture.undeclared import FIVE, duplicates, in_a_retried_node, judged
from tests.instrumentation.capture.wire import Reply


def token():
    return f"a1b2{uuid.uuid4().hex[:8]}"


def jobs(write, *inputs, threads="ab", keyed=False):
    def story(app):
        def node(state):
            app.post("/maksut", write(state), key=keyed and str(uuid.uuid4()))

        for thread, given in zip(threads, inputs, strict=False):
            app.run(node, given, thread)

    return story


def only(*names, **more):
    return lambda state: (
        FIVE | {name: state[name] for name in names} | {name: make() for name, make in more.items()}
    )


def two_cards(app):
    cards = [FIVE | {"order": "A-1", "sarja": token()} for _ in "ab"]
    app.run(lambda _: [app.post("/kortit", card) for card in cards], {"order": "A-1"})


def asked(tool, *calls):
    return lambda app: app.converse(tool(app), "please", *([call] for call in calls))


def pays_lines(app):
    return lambda order, rivi: app.post("/maksut", FIVE | {"order": order, "rivi": rivi})


def pays_as(app):
    def tool(order: str, transaction_id: str):
        app.post("/maksut", FIVE | {"order": order, "transaction_id": transaction_id})

    return tool


def credits(app):
    return lambda order: app.post("/lompakko", FIVE | {"customer": "c1"})


def opens_an_issue(app):
    def tool(alert_id: str):
        made = Reply(201, {"id": token()})
        app.post("/tehtavat", {"description": f"Seen as {token()}"}, answer=made)

    return tool


def test_each_alarm_beside_its_twin(app):
    case, grower = {"vahinko": "S10001"}, {"grower_id": "G-17"}
    stories = {
        "an id from the input": ("confirmed", jobs(only("vahinko", ajo=token), case, case)),
        "another id": ("clean", jobs(only("vahinko", ajo=token), case, {"vahinko": "S10002"})),
        "one id, two events": (
            "possible",
            jobs(only("grower_id"), *(grower | {"event_id": f"e-{n}"} for n in (1, 2))),
        ),
        "one id, two lots": (
            "clean",
            jobs(only("grower_id"), *(grower | {"era": f"L-{n}"} for n in (1, 2))),
        ),
        "one id, two months": (
            "clean",
            jobs(only("grower_id"), *(grower | {"kuu": f"2026-0{n}"} for n in (1, 2))),
        ),
        "a month in the thread's name": (
            "clean",
            jobs(only("grower_id"), grower, grower, threads=("-2026-01", "-2026-02")),
        ),
        "a new key each time": ("confirmed", jobs(only("lease"), *[{"lease": 7}] * 2, keyed=True)),
        "a new key for another": (
            "clean",
            jobs(only("lease"), {"lease": 8}, {"lease": 9}, keyed=True),
        ),
        "two cards for one order": ("clean", two_cards),
        "two lines that a model names": (
            "clean",
            asked(pays_lines, *({"order": "A-1", "rivi": token()} for _ in "ab")),
        ),
        "an id that a model makes up": (
            "confirmed",
            asked(pays_as, *({"order": "A-1", "transaction_id": f"txn_{n}"} for n in (1, 2))),
        ),
        "two orders under such ids": (
            "clean",
            asked(pays_as, *({"order": f"A-{n}", "transaction_id": f"txn_{n}"} for n in (1, 2))),
        ),
        "an order that only the call names": ("confirmed", asked(credits, *[{"order": "A-1"}] * 2)),
        "two such orders": ("clean", asked(credits, {"order": "A-1"}, {"order": "A-2"})),
        "words of the tool's own": ("confirmed", asked(opens_an_issue, *[{"alert_id": "L1"}] * 2)),
        "two alerts": ("clean", asked(opens_an_issue, {"alert_id": "L1"}, {"alert_id": "L2"})),
    }
    found = judged(app, {name: story for name, (_, story) in stories.items()})
    assert found == {name: expected for name, (expected, _) in stories.items()}


@pytest.mark.parametrize(
    ("money", "paid"),
    [
        ({"budget_micros": 120_500_000, "days": 3, "currency": "EUR"}, "120.50"),
        ({"korvaus": "12.50", "kpl": 2, "valuutta": "EUR"}, "12.50"),
        ({"korvaus": 12, "kpl": 2, "valuutta": "EUR"}, None),
        ({"lines": [{"qty": 10, "unit_price": 1.0}], "currency": "EUR"}, "10.00"),
        ({"grossPay": "41.00", "netPay": "31.20", "currency": "EUR"}, "31.20"),
    ],
)
def test_money_is_known_by_how_it_is_written(app, money, paid):
    in_a_retried_node("/maksut", money | {"order": 7})(app)
    document = app.audited()
    assert len(duplicates(document)) == 1
    assert document["totals"]["excess"].get("EUR", {}).get("confirmed") == paid
