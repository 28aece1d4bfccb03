"""The providers' own SDKs, pointed at loopback."""

import asyncio
import json
from email.message import EmailMessage

import anthropic
import botocore.config
import botocore.session
import openai
import pytest
import stripe

from tests.instrumentation.capture.wire import HANG_UP, Reply, in_node
from twice.formats import attributes as names

REFUND = {"id": "re_1", "object": "refund", "amount": 4200, "currency": "usd"}


@pytest.fixture(params=["sync", "async"])
def refund(request, server, monkeypatch):
    monkeypatch.setattr(stripe.HTTPClient, "_sleep_time_seconds", lambda *_: 0)

    def refund(**options):
        client = stripe.StripeClient(
            "sk_test_hush", base_addresses={"api": server.url}, max_network_retries=2
        )
        order = {"charge": "ch_1", "amount": 4200}
        if request.param == "sync":
            return client.v1.refunds.create(order, options)
        return asyncio.run(client.v1.refunds.create_async(order, options))

    return refund


def test_stripes_hidden_retry_shares_the_key_that_it_made_up(refund, server, journal):
    server.replies.extend([HANG_UP, Reply(body=REFUND, headers={"Idempotent-Replayed": "true"})])
    assert in_node(refund).id == "re_1"
    key = dict(server.received[0].headers)["Idempotency-Key"]
    assert (
        journal.column(names.PROVIDER, names.KIND, names.SUBJECT, names.KEY, names.KEY_ORIGIN)
        == [("stripe", "refund", "ch_1", key, "sdk")] * 2
    )
    assert journal.column(names.OUTCOME, names.PROVIDER_ID, names.AMOUNT, names.CURRENCY) == [
        ("unknown", None, None, None),
        ("replayed", "re_1", "42.00", "USD"),
    ]
    assert journal.column(names.CODE_FILE) == [__file__] * 2
    assert "hush" not in journal.text


def test_a_key_that_the_app_gives_stripe_is_the_apps_whatever_its_shape(refund, journal):
    refund()
    stored = journal.column(names.KEY)[0]
    refund(idempotency_key=stored)
    assert journal.column(names.KEY, names.KEY_ORIGIN) == [(stored, "sdk"), (stored, "app")]


def aws(service, server, attempts=1):
    return botocore.session.Session().create_client(
        service,
        region_name="us-east-1",
        endpoint_url=server.url,
        aws_access_key_id="dummy",
        aws_secret_access_key="hush",
        config=botocore.config.Config(retries={"total_max_attempts": attempts}),
    )


def test_ses_retries_a_mail_that_has_no_key(server, journal, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    sent = b"<R><SendRawEmailResult><MessageId>m-1</MessageId></SendRawEmailResult></R>"
    server.replies.extend([HANG_UP, Reply(body=sent), Reply(body=sent)])
    for _ in range(2):
        mail = EmailMessage()
        mail.add_attachment(b"the receipt", "application", "pdf")
        aws("ses", server, attempts=2).send_raw_email(RawMessage={"Data": mail.as_bytes()})
    assert server.received[1].body != server.received[2].body
    assert set(journal.column(names.PROVIDER, names.PATH, names.KIND, names.KEYLESS)) == {
        ("ses", "/#SendRawEmail", "mail", True)
    }
    assert journal.column(names.PROVIDER_ID) == [None, "m-1", "m-1"]
    assert len(set(journal.column(names.CONTENT))) == 1


def test_a_token_that_botocore_made_up_is_the_sdks(server, journal):
    dynamodb = aws("dynamodb", server)
    items = [{"Put": {"TableName": "refunds", "Item": {"id": {"S": "7"}}}}]

    def node():
        dynamodb.transact_write_items(TransactItems=items)
        dynamodb.transact_write_items(TransactItems=items, ClientRequestToken="refund-7")
        dynamodb.put_item(**items[0]["Put"])
        dynamodb.get_item(TableName="refunds", Key={"id": {"S": "7"}})

    in_node(node)
    made_up = json.loads(server.received[0].body)["ClientRequestToken"]
    assert journal.column(names.ROLE, names.KEY, names.KEY_ORIGIN) == [
        ("effect", made_up, "sdk"),
        ("effect", "refund-7", "app"),
        ("presumed", None, None),
        ("read", None, None),
    ]
    assert len(set(journal.column(names.CONTENT)[:2])) == 1


def test_a_queues_deduplication_id_is_a_key(server, journal):
    server.replies.append(Reply(body={"MessageId": "m-1"}))
    aws("sqs", server).send_message(
        QueueUrl=f"{server.url}/1/q.fifo", MessageBody="pay", MessageDeduplicationId="pay-7"
    )
    assert journal.column(names.PROVIDER, names.KEY, names.PROVIDER_ID) == [("sqs", "pay-7", "m-1")]


MODEL_CALL = (names.ROLE, names.MODEL_PROVIDER, "name", names.INPUT_TOKENS, names.OUTPUT_TOKENS)
QUESTION = [{"role": "user", "content": "hush"}]


def test_each_try_at_a_model_call_is_a_span(server, journal):
    usage = {"prompt_tokens": 9, "completion_tokens": 4}
    server.replies.append(Reply(429, headers={"retry-after-ms": 1}))
    server.replies.append(Reply(body={"id": "c-1", "model": "m-2026", "usage": usage}))
    client = openai.OpenAI(api_key="hush", base_url=f"{server.url}/v1")
    in_node(lambda: client.chat.completions.create(model="m", messages=QUESTION))
    assert journal.column(*MODEL_CALL, names.RESPONSE_MODEL, names.PROVIDER_ID) == [
        ("model", "openai", "chat m", None, None, None, None),
        ("model", "openai", "chat m", 9, 4, "m-2026", None),
    ]
    assert "hush" not in journal.text


def test_a_streamed_answer_is_counted(server, journal):
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}},
        *[{"type": "content_block_delta", "delta": {"type": "text_delta", "text": "a"}}] * 5,
        {"type": "message_delta", "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    server.replies.append(Reply(body=body.encode(), headers={"Content-Type": "text/event-stream"}))
    create = anthropic.Anthropic(api_key="hush", base_url=server.url).messages.create
    got = in_node(lambda: list(create(model="m", max_tokens=9, messages=QUESTION, stream=True)))
    assert len(got) == len(events)
    assert journal.column(*MODEL_CALL) == [("model", "anthropic", "chat m", 9, 5)]


def test_bedrock_names_its_model_in_the_path(server, journal):
    server.replies.append(Reply(body={"usage": {"inputTokens": 9, "outputTokens": 4}}))
    in_node(lambda: aws("bedrock-runtime", server).converse(modelId="maker.m-v1:0"))
    assert journal.column(*MODEL_CALL) == [("model", "aws.bedrock", "chat maker.m-v1:0", 9, 4)]
