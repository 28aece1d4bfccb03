import smtplib
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

import aiosmtplib
import pytest

import twice
from tests.bench import RETRY, chain
from tests.instrumentation.capture.repeats import counts, gaps, gated
from tests.instrumentation.capture.wire import HANG_UP, in_node, unheard_port
from twice.formats import attributes as names


def connect(port):
    return smtplib.SMTP("127.0.0.1", port, local_hostname="localhost")


def send(server, text="Your refund is on its way.", to="hush@example.com", at=0):
    mail, logo = EmailMessage(), make_msgid(domain="example.com")
    mail["From"], mail["To"], mail["Subject"] = "shop@example.com", "Customers", "Refund"
    mail["Date"], mail["Message-ID"] = formatdate(at), make_msgid(domain="example.com")
    mail.set_content(f'<p>{text}<img src="cid:{logo[1:-1]}">', subtype="html")
    mail.add_related(b"a logo", "image", "png", cid=logo)
    with connect(server.port) as client:
        return client.send_message(mail, to_addrs=[to])


def test_a_mail_is_an_effect_with_no_key(mail_server, journal):
    in_node(lambda: send(mail_server))
    (span,) = journal.ended()
    assert span.items() >= {
        names.CHANNEL: "mail",
        names.VERB: "SMTP",
        names.REPLY: "SMTP 250",
        names.HOST: "127.0.0.1",
        names.PORT: mail_server.port,
        names.ROLE: "effect",
        names.KIND: "mail",
        names.KEYLESS: True,
        names.OUTCOME: "applied",
        names.PROVIDER_ID: "Q1",
        names.CODE_FUNCTION: "send",
    }.items()  # fmt: skip
    assert "example.com" not in journal.text


def test_the_same_mail_built_again_has_the_same_content(mail_server, journal):
    send(mail_server)
    send(mail_server, at=60)
    send(mail_server, text="Another text.")
    send(mail_server, to="other@example.com")
    first, again, *others = journal.column(names.CONTENT)
    assert first == again
    assert len({first, *others}) == 3


@pytest.mark.parametrize(("reply", "outcome"), [(HANG_UP, "unknown"), (b"451 later", "refused")])
def test_only_the_servers_word_settles_a_failure(mail_server, journal, reply, outcome):
    mail_server.replies.append(reply)
    with pytest.raises(smtplib.SMTPException):
        send(mail_server)
    assert journal.column(names.OUTCOME) == [outcome]


def test_a_refused_recipient_stays_out_of_the_journal(mail_server, journal):
    with pytest.raises(smtplib.SMTPRecipientsRefused):
        send(mail_server, to="nobody@example.com")
    assert journal.column(names.OUTCOME) == ["refused"]
    assert "nobody" not in journal.text


def test_a_declared_mail_that_cannot_connect_is_refused(journal):
    with unheard_port() as held, pytest.raises(ConnectionError), twice.effect("mail", "order-7"):
        connect(held.getsockname()[1])
    assert journal.column(names.OUTCOME) == ["refused"]


def test_a_mail_sent_by_hand_is_the_same_mail_and_arrives_unchanged(mail_server, journal):
    text = "Subject: Hello\n\n.Hello.\n"
    with connect(mail_server.port) as client:
        client.sendmail("a@example.com", "b@example.com", text)
        client.mail("a@example.com")
        client.rcpt("b@example.com")
        client.data(text)
        twice.uninstrument()
        client.sendmail("a@example.com", "b@example.com", text)
    first, second = journal.column(names.CONTENT)
    assert first == second
    assert mail_server.received == [mail_server.received[0]] * 3


def send_async(server, text="Your refund is on its way."):
    async def send():
        options = {"hostname": "127.0.0.1", "port": server.port, "local_hostname": "localhost"}
        await aiosmtplib.send(text, sender="a@example.com", recipients=["b@example.com"], **options)

    return send


def test_aiosmtplib_above_and_below_a_gate(bench, mail_server):
    result = gated(bench, send_async(mail_server))
    assert (len(mail_server.received), counts(result), gaps(result)) == (2, [(2, 2)], [])
    assert gated(bench, send_async(mail_server, "Hello."), "below", below=True).verdict == "clean"


@pytest.mark.parametrize(
    ("fault", "mails", "counted"),
    [("refused", 1, (1, 1)), ("503", 1, (1, 1)), ("response-lost", 2, (1, 2))],
)
def test_aiosmtplib_under_a_fault(bench, mail_server, strike, fault, mails, counted):
    async def notify(state):
        await send_async(mail_server)()

    strike(fault)
    bench.ainvoke(chain(notify, retry_policy=RETRY), {})
    assert (len(mail_server.received), counts(bench.audit())) == (mails, [counted])
