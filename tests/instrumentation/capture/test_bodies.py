"""Bodies that are neither JSON nor a form have their references and money read too."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest
import requests

from tests.instrumentation.capture.repeats import gated, overpaid
from tests.instrumentation.capture.wire import Journal, Reply
from twice.formats.http.content import request_fields

SOAP = """<?xml version="1.0"?>
<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:m="urn:claims">
  <s:Header>
    <MessageID>urn:uuid:{id}</MessageID><Security><Nonce>{id}</Nonce></Security>
  </s:Header>
  <s:Body>
    <m:{verb}Claim>
      <m:ClaimNumber>{order}</m:ClaimNumber><m:Payee>Ann Smith</m:Payee>
      <m:Amount currency="EUR">42.50</m:Amount>
    </m:{verb}Claim>
  </s:Body>
</s:Envelope>"""
BODIES = {
    "text/xml": SOAP,
    "application/xml": """<refund createdAt="{now}"><orderId>{order}</orderId><ccy>EUR</ccy>
        <line amount="40.00"/><line amount="2.50"/></refund>""",
    "text/csv": "order_id,amount,currency,created_at\r\n{order},42.50,EUR,{now}\r\n",
    "application/x-ndjson": '{{"order_id": "{order}", "amount": "42.50 EUR", "at": "{now}"}}\n{{}}',
}


def post(server, kind, order="A-17", verb="Pay", reply=None):
    body = BODIES[kind].format(order=order, verb=verb, id=uuid4(), now=datetime.now(UTC))
    server.replies.append(Reply(body=reply or b"<done><id>%d</id></done>" % len(server.received)))
    requests.post(f"{server.url}/service", body, headers={"Content-Type": kind})


@pytest.mark.parametrize("kind", BODIES)
def test_one_order_is_paid_twice_and_two_orders_are_not(bench, server, kind):
    assert overpaid(gated(bench, lambda: post(server, kind))) == ["42.50 EUR"]
    orders = ["A-18", "A-19"]
    assert overpaid(gated(bench, lambda: post(server, kind, orders.pop()), "other")) == []
    assert "Smith" not in Journal(bench.folder / "journal").text


def test_a_soap_call_that_asks_or_is_declined_is_no_duplicate(bench, server):
    asked = gated(bench, lambda: post(server, "text/xml", verb="Get", reply=b"<open>true</open>"))
    assert asked.verdict == "clean"
    declined = b'<a:Paid xmlns:a="urn:a"><a:success type="flag">false</a:success></a:Paid>'
    refused = gated(bench, lambda: post(server, "text/xml", reply=declined), "no")
    assert "duplicate-effect" not in refused.rules


def test_a_file_that_is_made_again_does_not_hide_a_duplicate(bench, server):
    def submit():
        claim = {"expense_id": "E-17", "total": "42.50", "currency": "EUR"}
        server.replies.append(Reply(body={"id": uuid4().hex}))
        requests.post(server.url, claim, files={"receipt": ("r.pdf", uuid4().bytes)})

    assert overpaid(gated(bench, submit)) == ["42.50 EUR"]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "text/xml"),
        (b'<?xml version="1.0" encoding="x"?><a/>', "text/xml"),
        (b"<a>" * 5000 + b"</a>" * 5000, "text/xml"),
        (b"<p>Dear Ann</p>", "text/html"),
        (b"ann@example.com,5\nbo@example.com,6", "text/csv"),
        (b"a,b\n1", "text/csv"),
        (b"a,b\n\xff,1", "text/csv"),
        (b"{no}", "application/x-ndjson"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_one_digest(body, kind):
    assert [name for name, _ in request_fields(body, kind)] == [""]
