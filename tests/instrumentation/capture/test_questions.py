"""Whether a request or a tool only asks is shown by its answer, and by what follows it."""

import uuid
from itertools import count

import pytest
from langchain_core.tools import StructuredTool

from tests.instrumentation.capture.undeclared import FIVE, duplicates, in_a_retried_node, judged
from tests.instrumentation.capture.wire import Reply

CLAIM = FIVE | {"claim": "CL-7"}
TO_A_PAYEE = CLAIM | {"iban": "DE89370400440532013000"}


def posting(shape, path, body, answer, method="POST"):
    """`answer` is given the number of the try."""

    def story(app):
        tries = count()
        getattr(app, shape)(
            lambda _: app.post(path, body, answer=Reply(body=answer(next(tries))), method=method)
        )

    return story


def calling(name, result, shape="gated", **arguments):
    def story(app):
        tries = count()
        tool = StructuredTool(
            name=name, func=lambda **_: result(next(tries)), args_schema={"properties": {}}
        )
        getattr(app, shape)(lambda _: tool.invoke(arguments or {"tunnus": f"S{app.story}1"}))

    return story


def checked_and_paid(app):
    app.retried(lambda _: app.post("/verify", TO_A_PAYEE, answer=Reply(body={"ok": True})))
    app.run(lambda _: app.post("/payouts", TO_A_PAYEE), {"go": 2})


def then_paid(path, answer, claim=CLAIM):
    def story(app):
        posting("gated", path, CLAIM, answer)(app)
        app.run(lambda _: app.post("/payouts", claim), {"go": 2})

    return story


def ratio(_):
    return {"affordable": True, "ratio": 0.31}


def decision(n):
    return {"id": f"d_{n}", "score": 0.1, "decision": "accept"}


def looping(answer):
    def story(app):
        replies = [Reply(body=answer(n)) for n in range(2)]
        app.run(lambda _: [app.post("/jono", {"export": 12}, answer=r) for r in replies], {"a": 1})

    return story


def ok(_):
    return {"ok": True}


def new_id(n):
    return {"id": f"v_{n}"}


def test_a_request_is_judged_by_its_answer(app):
    stories = {
        "a receipt for a payee": ("possible", posting("gated", "/verify", TO_A_PAYEE, ok)),
        "a verdict for a payee": (
            "clean",
            posting("gated", "/verify", TO_A_PAYEE, lambda n: {"id": f"v_{n}", "valid": True}),
        ),
        "its own word": (
            "clean",
            posting("gated", "/validate", TO_A_PAYEE, lambda _: {"status": "valid"}),
        ),
        "a check and then the payment": ("clean", checked_and_paid),
        "a verb beside the question": ("possible", posting("gated", "/redeem-check", CLAIM, ok)),
        "a noun beside it": ("clean", posting("gated", "/refund-check", CLAIM, ok)),
        "a receipt with no gate": ("possible", posting("retried", "/verify", CLAIM, ok)),
        "new ids at a gate": ("clean", posting("gated", "/payouts/validate", CLAIM, new_id)),
        "a dry run": ("clean", posting("gated", "/payouts", CLAIM | {"dry_run": True}, new_id)),
        "a real one": (
            "confirmed",
            posting("gated", "/payouts", CLAIM | {"dry_run": False}, new_id),
        ),
        "no money": ("clean", posting("retried", "/verify", {"claim": "CL-7"}, ok)),
        "the same facts": (
            "clean",
            posting("gated", "/asiakas", {"order": 7}, lambda _: {"tier": "gold", "since": 2019}),
        ),
        "other facts": (
            "confirmed",
            posting("gated", "/varaus", {"order": 7}, lambda n: {"left": 9 - n, "shelf": "B"}),
        ),
        "a list with new ids": (
            "clean",
            posting("gated", "/rahti", {"order": 7}, lambda n: {"rates": [new_id(n) | FIVE]}),
        ),
        "the same sum": ("clean", posting("gated", "/fx/convert", FIVE, lambda _: {"eur": "4.6"})),
        "the same sum for money": (
            "possible",
            posting("gated", "/lataus", CLAIM, lambda _: {"saldo": "4.60"}),
        ),
        "the same facts, then the payment": ("clean", then_paid("/affordability", ratio)),
        "then another payment": (
            "possible",
            then_paid("/affordability", ratio, FIVE | {"claim": "CL-8"}),
        ),
        "new facts, then the payment": ("possible", then_paid("/risk/decision", decision)),
        "a deed, then the payment": ("confirmed", then_paid("/reserve", decision)),
        "a receipt, then the payment": ("confirmed", then_paid("/varaus", new_id)),
        "a status that is set": (
            "clean",
            posting("gated", "/tickets/7", {"status": "solved"}, ok, "PATCH"),
        ),
        "a comment that is added": (
            "confirmed",
            posting("gated", "/tickets/8", {"status": "solved", "comment": "Done"}, ok, "PATCH"),
        ),
        "a poll": ("clean", looping(lambda n: {"state": "running", "at": f"09:30:0{n}"})),
        "a new number each time": ("possible", looping(lambda n: {"numero": f"T-10{n}"})),
    }
    found = judged(app, {name: story for name, (_, story) in stories.items()})
    assert found == {name: expected for name, (expected, _) in stories.items()}


def test_a_tool_that_touches_nothing_is_judged_by_its_result(app):
    stories = {
        "a new id": ("possible", calling("lahja", lambda _: f"valmis {uuid.uuid4().hex[:9]}1")),
        "the same id": ("clean", calling("asiakas", lambda _: "cus_123")),
        "nothing": ("possible", calling("kirjaus", lambda _: None)),
        "its own verb": ("possible", calling("escalate_case", lambda _: "It was escalated.")),
        "its own figure": ("possible", calling("lataus", lambda _: "12.5 tuli", arvo=12.5)),
        "another figure": ("clean", calling("vero", lambda _: "12.5 gives 2.5", arvo=12.5)),
        "a status": ("clean", calling("paketti", lambda _: {"status": "shipped"})),
        "a sum": ("clean", calling("vero_for", lambda _: 8.4, order="A-1", amount=42.5)),
        "a price": ("clean", calling("apply_discount", lambda _: 8.4, price=10.5)),
        "a falling balance": (
            "confirmed",
            calling("veloitus", lambda n: 90.5 - n, order="A-2", amount=1.0),
        ),
    }
    found = judged(app, {name: story for name, (_, story) in stories.items()})
    assert found == {name: expected for name, (expected, _) in stories.items()}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/orders/7/status", {"status": "shipped"}),
        ("/checks", FIVE | {"payee": "Acme"}),
        ("/verify-and-pay", FIVE | {"order": 7}),
        ("/time-logs", {"ticket": 7, "hours": 2}),
        ("/on-call", {"incident": 7, "page": "primary"}),
    ],
)
def test_a_write_that_sounds_like_a_read_is_still_found(app, path, body):
    in_a_retried_node(path, body)(app)
    assert [finding["certainty"] for finding in duplicates(app.audited())] == ["confirmed"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/check", FIVE | {"payee": "Acme"}),
        ("/payments/log", FIVE | {"invoice": 7}),
        ("/tickets", {"customer": "c1", "query": "where is it"}),
    ],
)
def test_a_read_by_name_that_is_given_a_new_id_each_time_is_not_clean(app, path, body):
    in_a_retried_node(path, body)(app)
    assert [finding["certainty"] for finding in duplicates(app.audited())] == ["possible"]


def test_a_payout_for_another_claim_does_not_make_a_read_of_it(app):
    def act(attempt):
        app.post("/payouts/validate", FIVE | {"claim": 7})
        if attempt:
            app.post("/payouts", FIVE | {"claim": 8})

    app.retried(act)
    assert [finding["certainty"] for finding in duplicates(app.audited())] == ["possible"]
