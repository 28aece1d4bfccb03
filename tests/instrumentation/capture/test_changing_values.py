"""One deed whose tries differ: in a name that the app makes up, or in how an id is spelled."""

import uuid
from itertools import count

from tests.instrumentation.capture.undeclared import FIVE, each_on_a_thread, judged
from tests.instrumentation.capture.wire import Reply

SERIAL = count(483920)
NAMES = {
    "hex": lambda: f"vm-a1b2{uuid.uuid4().hex[:4]}",
    "digits": lambda: f"vm-{next(SERIAL)}",
    "words": lambda: f"brave-{'otter' * (next(SERIAL) % 4 + 1)}",
}


def assert_judged(app, stories):
    found = judged(app, {name: story for name, (_, story) in stories.items()})
    assert found == {name: expected for name, (expected, _) in stories.items()}


def make(app, body):
    app.post("/instances", {"size": "large"} | body, answer=Reply(201, {"id": uuid.uuid4().hex}))


def delivered(body, *inputs):
    def story(app):
        for thread, given in zip("ab", inputs, strict=True):
            app.run(lambda state: make(app, body(state)), given, thread)

    return story


def called(body, *calls):
    def story(app):
        app.converse(lambda request: make(app, body({"request": request})), "go", *calls)

    return story


def named(field, name, **more):
    return lambda state: {field: name(), "labels": {"request": state["request"]}, **more}


def put(name, *statuses):
    """A node that fails once, and sets an address for each status of that try."""

    def story(app):
        def act(attempt):
            for place, status in enumerate(statuses[attempt]):
                answer = Reply(status, {})
                app.post(f"/buckets/{name(place)}", {"tier": 1}, answer=answer, method="PUT")

        app.retried(act)

    return story


def gets_further(app):
    def act(attempt):
        for name in ("web", "db")[: attempt + 1]:
            app.post("/instances", {"name": name}, key=name, answer=Reply(201, {"id": name}))

    app.retried(act)


def polls_by_name(app):
    def tool(job: str):
        app.post("/where", {"name": job}, answer=Reply(body={"id": "j_1"}))

    app.converse(tool, "wait", *[[{"job": "nightly"}]] * 3)


def test_a_name_that_the_app_makes_up(app):
    one, other, event = {"request": "REQ4244"}, {"request": "REQ4245"}, {"event_id": "e-1"}
    digits, people = NAMES["digits"], iter(("Ann", "Bob", "Cy", "Di", "Ed", "Flo"))
    stories = {
        "an id": ("inconclusive", delivered(named("instance_id", digits), one, one)),
        "nothing else": ("inconclusive", delivered(lambda _: {"slug": digits()}, event, event)),
        "beside an owner": (
            "inconclusive",
            delivered(named("name", digits, owner_email="ann@example.com"), one, one),
        ),
        "a new address": ("inconclusive", put(lambda _: digits(), [201], [201])),
        "an address that lasts": ("clean", put(lambda place: f"b-{place}", [201], [200, 201])),
        "two requests": ("clean", delivered(named("name", digits), one, other)),
        "two calls": ("clean", called(named("name", digits), [one], [other])),
        "two calls at once": ("clean", called(named("name", digits), [one, one])),
        "a job with no id": (
            "clean",
            delivered(lambda _: {"name": digits()}, *[{"job": "up"}] * 2),
        ),
        "the next person": (
            "clean",
            delivered(lambda s: s | {"name": (n := next(people)), "email": n}, event, event),
        ),
        "the next customer": (
            "clean",
            delivered(named("customer_name", lambda: next(people)), one, one),
        ),
        "a re-run that gets further": ("clean", gets_further),
        "polling": ("clean", polls_by_name),
    }
    for kind, name in NAMES.items():
        stories[kind, "redelivered"] = "inconclusive", delivered(named("name", name), one, one)
        stories[kind, "asked again"] = "inconclusive", called(named("name", name), [one], [one])
    assert_judged(app, stories)


def refunds(field, *ids, threads="aa", first=None, said="refund it"):
    """A model asks for each in turn. Each story has a route of its own."""

    def story(app):
        answers = iter([first])

        def tool(which: str):
            app.post("/refunds", FIVE | {field: which}, answer=next(answers, None))

        for thread in dict.fromkeys(threads):
            own = [[{"which": id}] for id, its in zip(ids, threads, strict=True) if its == thread]
            app.converse(tool, f"{said}, says {thread}", *own, thread=thread)

    return story


def read_from_a_message(*ids):
    body = FIVE | {"memo": "sorry"}
    given = {"text": "Please refund A-17"}
    return lambda app: app.retried(lambda n: app.post("/refunds", body | {"order": ids[n]}), given)


def at_once(*ids):
    def story(app):
        def tool(which: str):
            app.post("/refunds", FIVE | {"order_id": which})

        app.converse(tool, "refund them", [{"which": id} for id in ids])

    return story


def in_one_run(*ids):
    def story(app):
        bodies = [FIVE | {"order_id": id} for id in ids]
        app.run(lambda _: [app.post("/refunds", b) for b in bodies], {"text": "Refund lot L-17"})

    return story


def there_and_back(app):
    def tool(source: str, destination: str):
        app.post("/moves", FIVE | {"order": 7, "source_id": source, "destination_id": destination})

    for thread, (one, other) in {"a": ("W-1", "W-2"), "b": ("W-2", "W-1")}.items():
        app.converse(tool, thread, [{"source": one, "destination": other}], thread=thread)


def test_an_id_that_a_model_respells(app):
    spellings = ("ord-1042", "ORD1042", "#ORD-1042", "ORD 1042", "#1042", "ORD_01042")
    stories = {each: ("confirmed", refunds("order_id", "ORD-1042", each)) for each in spellings}
    stories |= {
        "a party": ("confirmed", refunds("customer_id", "C-17", "c17")),
        "an unknown name": ("confirmed", refunds("vahinko", "s_17", "S-17")),
        "its bare number": ("confirmed", refunds("order_id", "17", "A-17")),
        "on another thread": ("inconclusive", refunds("invoice", "INV-042", "42", threads="ab")),
        "in a node that runs again": ("inconclusive", read_from_a_message("A-17", "a17")),
        "the next order": ("clean", refunds("order_id", "ORD-1042", "ord-1043")),
        "another series": ("clean", refunds("order_id", "A-17", "B-17")),
        "one of two series": ("clean", refunds("order_id", "A-17", "B-17", "17", threads="aaa")),
        "other groups of digits": ("clean", refunds("order_id", "1-23", "12-3")),
        "both asked for": ("clean", refunds("order_id", "A-1", "A-01", said="A-1 and A-01")),
        "both called at once": ("clean", at_once("B-17", "17")),
        "both in one run": ("clean", in_one_run("A-1", "A-01")),
        "a lone digit": ("clean", refunds("order_id", "A-1", "1")),
        "a seat's row": ("clean", refunds("seat_id", "B12", "12")),
        "a longer prefix": ("clean", refunds("order_id", "R-A-17", "A-17")),
        "there and back": ("clean", there_and_back),
        "tokens": ("clean", refunds("charge", "ch_1aB7", "ch_1Ab7")),
        "put right after a 404": ("clean", refunds("order_id", "a17", "A-17", first=Reply(404))),
        "the app's own ids": (
            "clean",
            each_on_a_thread("/refunds", *(FIVE | {"order": id} for id in ("a17", "A17"))),
        ),
    }
    assert_judged(app, stories)
