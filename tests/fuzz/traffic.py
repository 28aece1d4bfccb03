"""Targets on the app's side. Each hands the recorder what a client would, and sends nothing."""

import json
from decimal import Decimal
from email.message import EmailMessage

from tests.fuzz import mutations as spoil
from twice._capture.http.request import begin_http
from twice._capture.sql.blocking import recorded
from twice._capture.sql.driver import Driver, postgres_server
from twice.formats.http.outgoing import Outgoing
from twice.hooks import watching

SQL = [
    "INSERT INTO refunds (order_id, amount, note) VALUES (?, 42.50, 'it''s'), (:b, -?2, NULL)",
    'insert or replace into main."t" as x values (%s, %(a)s::numeric(9, 2), $q$ a $q$) returning *',
    "INSERT INTO t (a, b) VALUES ($1, E'\\'') ON CONFLICT (a) DO UPDATE SET b = t.b + 1 WHERE a",
    "INSERT INTO t (a, b) SELECT p0, p1 FROM (VALUES (%s, %s, 0), (%s, %s, 1)) AS s(p0, p1, n)",
    "INSERT INTO t SELECT ? AS a, 2 AS b WHERE NOT EXISTS (SELECT 1 FROM t WHERE a = ?)",
    "UPDATE [t] SET `a` = coalesce(a, 0) - ?, (b, c) = (?, ?), version = version + 1 WHERE id = ?",
    "DELETE FROM ONLY t WHERE a IN (1, 2) AND b BETWEEN ? AND ? AND c IS DISTINCT FROM 0x1F",
    "WITH n(a, b) AS (VALUES (1, 2)), d AS (DELETE FROM u) INSERT INTO t SELECT a, b FROM n",
    "MERGE INTO t USING (VALUES ($1, 2)) AS s(a, b) ON t.a = s.a WHEN MATCHED THEN UPDATE SET "
    "b = t.b + s.b WHEN NOT MATCHED THEN INSERT (a, b) VALUES (s.a, s.b)",
    "SELECT issue_refund(order_id => %s, 4.2e1), now() INTO TEMP x FROM orders o WHERE id = 1",
    "/* a /* b */ */ SELECT amount, pay_out(a) FROM refunds WHERE rowid = ? -- c",
    "BEGIN; SAVEPOINT s; CALL pay(1, 'a'); ROLLBACK TO s; RELEASE s; TRUNCATE a, b; COMMIT;",
    "CREATE TABLE IF NOT EXISTS t (a text, b int, PRIMARY KEY (a)); INSERT INTO t VALUES (?, ?)",
    "CREATE TRIGGER g AFTER INSERT ON t BEGIN UPDATE u SET a = 1; END; DROP TABLE t; NOTIFY c, 'x'",
    "PREPARE p (int) AS INSERT INTO t VALUES ($1); EXPLAIN (ANALYZE) EXECUTE p(7)",
    "COPY t (a, b) FROM 'rows.csv'; COPY (DELETE FROM t) TO STDOUT; DO $$ BEGIN END $$",
]
_FORM = "application/x-www-form-urlencoded"
_REFUND = {"order_id": "A-17", "amount": {"value": 4250, "currency": "EUR"}, "note": "invoice 7"}
_LINES = {"items": [{"sku": "a", "unit_price": "1.234,50 €", "quantity": 2}], "at": "10:00:05Z"}
_QUERY = 'mutation Pay($a: ID) { refund(order: "A-17", amount: 4.5, why: """x""") { id } } # y'
_CALL = {"type": "mcp_call", "id": "c", "name": "pay", "arguments": '{"a": 1}', "output": "ok"}
_USE = {"type": "mcp_tool_use", "id": "u", "name": "pay", "server_name": "s", "input": {}}
_EVENTS = [
    {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": _USE},
    {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '{"a": 1}'}},
    {"type": "content_block_stop", "index": 0},
    {"type": "x", "content_block": {"type": "mcp_tool_result", "tool_use_id": "u", "content": []}},
]


def _mail():
    mail = EmailMessage()
    mail["To"], mail["Subject"] = "Zoë <z@example.com>", "Refund A-17"
    mail.set_content("<img src='cid:logo'>", subtype="html")
    mail.add_related(b"GIF", "image", "gif", cid="<logo>", filename="é.gif")
    mail.set_boundary("b")
    return bytes(mail)


# A host, a path, a type, a body and an answer. The names only choose a profile.
EXCHANGES = [
    ("shop.test", "/orders/A-17/refunds?dry=0", "", {**_REFUND, **_LINES}, {"id": "r_1"}),
    (
        "shop.test",
        "/pay",
        "",
        {"idempotency_key": "k", "data": json.dumps(_REFUND)},
        {"error": "x"},
    ),
    (
        *("api.stripe.com", "/v1/refunds", _FORM, b"charge=ch_1&amount=4200&metadata[a]=b%20c"),
        {"id": "re_1", "amount": 4200, "currency": "usd", "status": "succeeded"},
    ),
    ("checkout.adyen.com", "/v71/payments/P1/refunds", "", _REFUND, {"status": "received"}),
    (
        *("api.paypal.com", "/v2/payments/captures/C1/refund", ""),
        *({"amount": {"value": "42.50", "currency_code": "USD"}}, {"status": "COMPLETED"}),
    ),
    ("shop.test", "/graphql", "", {"query": _QUERY}, {"errors": [{"message": "timed out"}]}),
    ("shop.test", "/graphql", "application/graphql", _QUERY.encode(), {"data": {"a": {"id": 1}}}),
    (
        *("tools.test", "/mcp", ""),
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay", **_REFUND}},
        {"result": {"content": [{"text": '{"id": "r_1", "status": "failed"}'}]}},
    ),
    (
        *("sqs.eu.amazonaws.com", "/", _FORM, b"Action=SendMessage&Version=1&MessageBody=a"),
        b"<R><MessageId>m-1</MessageId></R>",
    ),
    (
        *("api.mailgun.net", "/v3/d/messages", "multipart/form-data; boundary=b"),
        b'--b\r\nContent-Disposition: form-data; name="to"\r\n\r\nz@example.com\r\n--b--\r\n',
        {"id": "m"},
    ),
    (
        *("shop.test", "/soap", "text/xml"),
        b'<s:Envelope xmlns:s="s"><s:Body><Pay id="1"><Sum>4.5</Sum></Pay></s:Body></s:Envelope>',
        b'<s:Fault a="b"><ok>false</ok></s:Fault>',
    ),
    ("shop.test", "/batch", "text/csv", b'order_id,amount\nA-17,"4,50"\n', b'{"id": 1}\n{"id": 2}'),
    ("mail.test", "/send", "message/rfc822", _mail(), b"ok"),
    (
        *("model.test", "/v1/responses", "", {"model": "m", "tools": [{"type": "mcp"}]}),
        {"model": "m", "output": [_CALL], "usage": {"input_tokens": 3, "output_tokens": "4"}},
    ),
    (
        *("model.test", "/v1/messages", "", {"model": "m", "mcp_servers": [{"url": "u"}]}),
        b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in _EVENTS),
    ),
]


class _Database(Driver):
    def __init__(self, dialect):
        self.dialect = dialect

    def state(self, connection):
        return "idle"

    def server(self, connection):
        return postgres_server(None, None)


def sql(random, _):
    text = random.choice(SQL).encode()
    for _ in range(random.randint(0, 4)):
        change = random.random() < 0.1
        donor = random.choice(SQL).encode()
        text = spoil.of_bytes(random, text) if change else spoil.of_pieces(random, text, donor)
    if random.random() < 0.06:
        # Under the limit on tokens, beyond which nothing is read.
        text = spoil.stretched(random, text, random.choice([spoil.LONG // 5, spoil.LONG]))
    given = [_parameter(random) for _ in range(random.randrange(6))]
    parameters = random.choice([given, dict(zip(["a", "b", "amount"], given, strict=False)), None])
    dialect = random.choice(["sqlite", "postgresql"])
    return execute(dialect, text.decode(errors="surrogateescape"), parameters)


def execute(dialect, text, parameters):
    driver = _Database(dialect)
    with watching():
        sent = recorded(driver, driver, lambda call: call.add(text, parameters), lambda: True)
    assert sent is True
    return "result"


def _parameter(random):
    if random.random() < 0.8:
        return random.choice([*spoil.TEXTS, *spoil.NUMBERS, *spoil.VALUES, _REFUND, _LINES])
    itself = []
    itself += [itself] * 9
    odd = [Decimal(text) for text in ("sNaN", "-Infinity", "1e999999999", "1e-999999999")]
    long = spoil.stretched(random, random.choice([b"10:00:05.1Z", b"a_secret_b", b"inv-1 $4,5"]))
    return random.choice([*odd, 10**5000, float("nan"), itself, long.decode("latin-1"), object()])


def bodies(random, _):
    host, path, type, *sides = random.choice(EXCHANGES)
    headers = {"content-type": type or "application/json", "authorization": "Basic YTpi"}
    said = {"path": path.encode(), "header": headers["content-type"].encode()}
    for name, side in zip(("request", "answer"), sides, strict=True):
        said[name] = side if isinstance(side, bytes) else json.dumps(side).encode()
    for _ in range(random.randint(1, 3)):
        name = random.choice([*said, *["request", "answer"] * 3])
        said[name] = _spoilt(random, said[name])
    if random.random() < 0.15:
        name = random.choice(["path", "request", "request", "answer"])
        said[name] = spoil.stretched(random, said[name])
    headers["content-type"] = said["header"].decode("latin-1")
    if random.random() < 0.2:
        headers["content-encoding"] = encoding = random.choice([*spoil.PACKERS])
        for name in ("request", "answer"):
            way = random.random()
            packed = spoil.bomb(encoding) if way < 0.02 else spoil.PACKERS[encoding](said[name])
            said[name] = spoil.of_bytes(random, packed) if way > 0.8 else packed
    target, status = said["path"].decode("latin-1"), random.choice([200, 200, 200, 402])
    return exchange(host, target, headers, said["request"], said["answer"], status)


def exchange(host, target, headers, body, answer, status=200):
    with watching():
        request = begin_http(lambda: Outgoing("POST", host, 443, target, headers.items(), body))
        assert request, "the request was not recorded"
        if request.responded(request, status, headers.items()):
            request.received(answer)
            request.finish()
        assert request.span.ended, "the answer was not recorded"
    return "result"


def _spoilt(random, data):
    way = random.random()
    if way < 0.6 and data.startswith(b"{"):
        return spoil.of_json(random, data)
    if way < 0.6 and data.startswith(b"data: "):
        events = data.split(b"data: ")
        at = random.randrange(1, len(events))
        events[at] = spoil.of_json(random, events[at]) + b"\n\n"
        return b"data: ".join(events)
    return (spoil.of_pieces if way < 0.9 else spoil.of_bytes)(random, data)
