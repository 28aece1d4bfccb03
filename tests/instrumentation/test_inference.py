from decimal import Decimal

import pytest

from twice.formats.http.outgoing import Outgoing, graphql_literals
from twice.formats.inference.choice import infer
from twice.formats.inference.fields import MAX_FIELDS, safe_fields, short_digest
from twice.formats.inference.inputs import input_ids, naming

MUTATION = 'mutation { refund(orderId: "A-1", amount: 12.50, currency: USD) { id } }'
LINES = [{"unit_price": 5.0, "qty": 2}, {"unit_price": 2.5, "qty": 1}]


@pytest.mark.parametrize(
    ("values", "amount", "currency"),
    [
        ({"orderId": "A-1", "refundAmount": "$12.50"}, "12.50", "USD"),
        ({"ORDERID": "A-1", "total": "$12.50", "currency": "cad"}, "12.50", "CAD"),
        ({"refund[order_no]": "A-1", "refund[amount_cents]": "1250"}, "12.50", None),
        ({"booking": {"ref": "#A-1"}, "price": {"value": 12.5, "currency": "EUR"}}, "12.5", "EUR"),
        ({"payload": '{"invoice": "A-1", "amount_gbp": 12}'}, "12", "GBP"),
        ({"Bestellnummer": "A-1", "Gesamtbetrag": "1.234,50 €"}, "1234.50", "EUR"),
        ({"numéro_facture": "A-1", "montant": "12,50", "devise": "EUR"}, "12.50", "EUR"),
        ({"订单号": "A-1", "金额": Decimal("5.00"), "币种": "CNY"}, "5.00", "CNY"),
        ({"po": "A-1", "items": LINES, "ccy": "USD"}, "12.5", "USD"),
        ({"po": "A-1", "items": LINES, "tax_amount": 1.0, "total": 13.5}, "13.5", None),
        ({"claim": "A-1", "amount": 4200, "currency": "JPY"}, "4200", "JPY"),
        ({"claim": "A-1", "amount": 4200, "currency": "USD"}, None, "USD"),
        ({"where.order_id": "A-1", "balance_change": -0.1 - 0.2}, "-0.3", None),
        ({"iban": "X", "amount": "1.00", "memo": "Jane: invoice A-1, thanks"}, "1.00", None),
        ({"confirmationCode": "A-1", "fix": {"minorUnits": 250, "cur": "GBP"}}, "2.50", "GBP"),
        ({"order": "A-1", "amount_to_refund": 300, "currency": "JPY"}, "300", "JPY"),
        ({"order": "A-1", "amount": Decimal(100), "currency": "NZD"}, "100", "NZD"),
        ({"args": ["A-1", 3, "12.50", "EUR"]}, "12.50", "EUR"),
        ({"order": "A-1", "amount": 1250, "unit": "cents"}, "12.50", None),
        ({"order": "A-1", "fee": {"amount": 2.0}, "source": {"amount": 9.0}}, "9.0", None),
        (
            {"po": "A-1", "x": {"units": "19", "nanos": 50_000_000, "currency": "USD"}},
            "19.05",
            "USD",
        ),
        ({"where.order_id": "A-1", "prepaid_change": -6.8}, "-6.8", None),
        (graphql_literals(MUTATION), "12.50", "USD"),
    ],
)
def test_references_and_money_in_any_spelling(values, amount, currency):
    found = infer(safe_fields(values))
    assert (found.subject, found.amount.currency) == ("A-1", currency)
    assert found.amount.major == (amount and Decimal(amount))


@pytest.mark.parametrize(
    "values",
    [
        {"quantity": 3, "total_count": 9, "limit": 50, "tax_rate": 0.2},
        {"stock_change": -2.5},
        {"charge": 1042, "payment": 7},
        {"name": "temperature", "value": 21.5},
        {"order": "INR-2041"},
    ],
)
def test_other_numbers_are_no_money(values):
    assert infer(safe_fields(values)).amount is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("email", "jane@example.com"),
        ("customer_id", "jane@example.com"),
        ("order", "jane@example.com"),
        ("customer", "janedoe1985"),
        ("reference", "Rent for Jane Doe"),
        ("reference", "4242424242424242"),
        ("payment", "DE89370400440532013000"),
        ("account_number", "123456"),
        ("account", "12345678"),
        ("number", "5551234567"),
        ("address.zip", "10115"),
        ("patient.weight", "81.5"),
        ("x", "52.520008"),
        ("x", "123-45-6789"),
        ("id", "sk_live_abc123"),
        ("note", "RMA-12"),
    ],
)
def test_what_may_be_personal_is_only_a_digest(name, value):
    (field,) = safe_fields({name: value})
    assert value not in field
    assert safe_fields({name: value[:-1] + str(int(value[-1] != "1"))}) != (field,)


def test_a_guess_at_a_person_needs_all_that_the_write_says_of_them():
    (alone,) = safe_fields({"email": "jane@example.com"})
    with_a_name = safe_fields({"email": "jane@example.com", "name": "Jane"})
    assert alone not in with_a_name
    assert not {*with_a_name} & {*safe_fields({"email": "jane@example.com", "name": "Joan"})}


def test_an_input_keeps_digests_of_its_ids_and_none_of_a_person():
    personal = "'email':'j1@example.com','phone':'5551234','text':'call 4915112345678 on S10001'"
    assert input_ids(f"{{{personal},'order':'A-1'}}") == (
        f"#{short_digest('A-1')}",
        f"~{short_digest('S10001')}",
    )


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        *((name, "#") for name in ("policy_id", "policyNumber", "contract_ref", "loan_no", "sku")),
        *((name, "~") for name in ("user_id", "agent_id")),
        *((name, "") for name in ("policy_holder_phone", "loan_account_number", "policy_token")),
    ],
)
def test_what_is_paid_for_names_the_work_and_who_asks_does_not(name, marks):
    assert "".join(each[0] for each in input_ids(f"{{'{name}':'PL-20417'}}")) == marks


def test_prose_under_a_personal_name_is_free_text_and_an_address_is_not():
    words = "Flat 2, 17 Old Mill Lane, Leeds"
    assert infer(safe_fields({"emailBlurb": words})).texts
    assert infer(safe_fields({"delivery_address": words})).references


def test_secrets_and_keys_that_are_data_are_not_kept():
    assert safe_fields({"password": "x", "card": {"cvc": 123}, "apiKey": "k-1"}) == ()
    assert "jane" not in str(safe_fields({"to": {"jane.doe@example.com": 1, "Jane Doe": 2}}))
    hook = Outgoing("POST", "example.com", 443, "/api/s3cr3t99x/orders/A-1/hooks/abc1", (), b"")
    kept = str(safe_fields(hook.path_values))
    assert ("A-1" in kept, "s3cr3t" in kept, "abc1" in kept) == (True, False, False)


def test_a_wide_write_keeps_its_money_and_still_differs_from_its_neighbour():
    wide = {f"f{chr(97 + n // 26)}{chr(97 + n % 26)}": n for n in range(200)} | {"total": "5.00"}
    fields = safe_fields(wide)
    assert len(fields) == MAX_FIELDS + 1
    assert infer(fields).amount.major == 5
    assert safe_fields(wide | {"fhr": -1}) != fields


@pytest.mark.parametrize(
    ("spelled", "expected"),
    [
        ("{'event_id':'a1c'}", "event"),
        ("{'id':'evt_1','type':'paid'}", "event"),
        ("{'order_id':'abc'}", "subject"),
        ("{'member':'m','month':'2026-03'}", "subject"),
        ("{'text':'yes','ticket_id':'T-5'}", "hint"),
        ("{'attempt':1,'hostname':'web-1','job_id':'hourly-digest'}", None),
        ("{'customer':'c','amount':5}", "hint"),
        ("{'messages':[['user','refund A-1 please']]}", "hint"),
        ("{'messages':[{'content':'where is 104233?','role':'user'}]}", "hint"),
        ("{'messages':[['user','yes']]}", None),
        ("{'channel':'C100','limit':5000,'order_id':None}", "party"),
        ("{'prompt':'Post the top 10 of 2026 at 09:30'}", None),
    ],
)
def test_whether_an_input_names_a_piece_of_work(spelled, expected):
    assert naming(spelled) == expected
