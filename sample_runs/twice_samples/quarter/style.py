"""How one shop's app and exports happen to be written."""

import random
from dataclasses import dataclass
from typing import Literal, get_args

# cents: a whole number whose name says so. bare-cents: one whose name does not.
Units = Literal["float", "text", "cents", "bare-cents"]
Result = Literal["json", "wrapped", "prose", "prose-with-no-id"]
# caught: middleware makes it an error message. raised: it ends the run.
Failure = Literal["caught", "raised", "text", "json"]
Gate = Literal["middleware", "in-tool", "own-tool"]
# pruned: old messages leave the state. nested: a supervisor calls the agent as a tool.
Shape = Literal["agent", "pruned", "nested", "plain-graph"]
Export = Literal[
    "itemized", "itemized-no-ids", "itemized-metadata", "balance-history", "refunds-and-payments"
]


@dataclass(frozen=True)
class Style:
    tool: str = "issue_refund"
    # The tool's argument for what is refunded. One that starts with `charge` takes the charge.
    reference: str = "order_id"
    units: Units = "float"
    names_currency: bool = True
    result: Result = "json"
    failure: Failure = "caught"
    gate: Gate = "middleware"
    shape: Shape = "agent"
    export: Export = "itemized"
    currencies: tuple[str, ...] = ("USD",)

    @property
    def amount(self) -> str:
        return {"cents": "amount_cents", "text": "refund_amount"}.get(self.units, "amount")


def any_style(seed: int) -> Style:
    pick = random.Random(seed).choice
    return Style(
        tool=pick(("issue_refund", "refundOrder", "create_refund", "make_it_right", "refund")),
        reference=pick(("order_id", "orderNumber", "charge_id", "booking_ref", "charge")),
        units=pick(get_args(Units)),
        names_currency=pick((True, False)),
        result=pick(get_args(Result)),
        failure=pick(get_args(Failure)),
        gate=pick(get_args(Gate)),
        shape=pick(get_args(Shape)),
        export=pick(get_args(Export)),
        currencies=pick((("USD",), ("EUR",), ("USD", "EUR", "JPY"))),
    )
