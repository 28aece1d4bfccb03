"""What a new channel gets by subclassing `Request`, and what older journals say of channels."""

import msgspec

from tests.instrumentation.capture.wire import in_node
from twice._capture.request import Request
from twice.formats import attributes as names
from twice_audit.model.spans import Span


class Statement(Request):
    channel = "sql"


def read(attributes):
    return msgspec.convert({**attributes, "span_id": "1", "start": 0}, Span)


def test_a_verb_of_another_channel_is_no_http_method(journal):
    described = {names.VERB: "DELETE", names.PATH: "refunds", names.ROLE: "effect"}
    in_node(lambda: Statement.begin(lambda: described).end("applied"))
    (ended,) = journal.ended()
    span = read(ended)
    assert (span.channel, span.route, span.method) == ("sql", "DELETE refunds", "")
    assert span.code_file == __file__


def test_mail_in_a_journal_that_names_no_channel_keeps_its_route():
    named = {names.ID: "1", names.TYPE: "request", names.HOST: "mail.example"}
    span = read({**named, names.METHOD: "SMTP", names.STATUS: 451})
    assert (span.channel, span.route) == ("mail", "SMTP mail.example")
    assert (span.reply, span.status) == ("SMTP 451", None)
