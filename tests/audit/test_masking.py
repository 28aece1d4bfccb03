"""What is masked, what only looks as if it should be, and where text may never reach."""

import pytest

from twice_audit._history.readable import line
from twice_audit._masking import mask


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Incorrect API key provided: sk-proj-ab****wxyz.", "Incorrect API key provided: ***"),
        ("API key 'f00d1234f00d1234f00d' is wrong", "API key '***' is wrong"),
        ("postgresql://app:p@ss@db.example.com/x", "postgresql://app:***@db.example.com/x"),
        ("Authorization: Bearer abc123def456", "Authorization: Bearer ***"),
        ("{'password': 'two words', 'n': 1}", "{'password': '***', 'n': 1}"),
        ("GET /x?access_token=abc&page=2", "GET /x?access_token=***&page=2"),
        ("/v1?key=K&X-Amz-Signature=S&sig=S&q=1", "/v1?key=***&X-Amz-Signature=***&sig=***&q=1"),
        ("hooks.slack.com/services/T01/B01/abcdefghijkl", "hooks.slack.com/services/***"),
        ("charged 6011111111111117.", "charged ***."),
        ("paid with 4242 4242 4242 4242, 3782-822463-10005", "paid with ***, ***"),
        ("invalid 5555555555554444", "invalid ***"),
        ("card no. 1234567812345678 is mistyped", "card no. *** is mistyped"),
        ("order 7: card_4242424242424242", "order 7: card_***"),
        ("to <Ann.O+x@mail.example.co.uk>, zoë@müller.de.", "to <***>, ***."),
        ("/users/ann%40example.com/orders", "/users/***/orders"),
    ],
)
def test_what_is_hidden(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "risk-assessment under key=refund:99, Basic plan, tokens: 5",
        "POST /refunds?idempotency_key=refund-99&order=7",
        "order 4242424242424242, order-4242424242424242, #4242424242424242",
        '{"pspReference": "4242424242424242", "orderId": 4242424242424242}',
        "re_3MtwBw4242424242424242 and 8815329842815468 and 4242424242424241",
        "4242424242424242.00 IDR, 0.4242424242424242, amount: 4242424242424242",
        "at 1767225600000 and 1767225600000000004, EAN 4006381333931",
        "42424242-4242-4242-4242-424242424242, 112-4242424-4242424",
        "langgraph@1.0.2, @task, 2 @ 4.50",
    ],
)
def test_ids_keys_and_amounts_stay(text):
    assert mask(text) == text


def test_a_fields_name_tells_a_card_from_an_id():
    number = 4242424242424242
    assert line({"pay_with": number, "order_ids": [number], "psp_reference": str(number)}) == (
        f'{{"pay_with": "***", "order_ids": [{number}], "psp_reference": "{number}"}}'
    )
