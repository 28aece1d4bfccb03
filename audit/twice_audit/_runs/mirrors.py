"""Writes that only keep the books of another: a payment's row, or the credit to a debit."""

from collections import defaultdict
from decimal import Decimal

from msgspec.structs import replace

from twice.formats.inference import vocabulary
from twice.formats.inference.figures import UNSTATED
from twice.formats.inference.names import read_name
from twice_audit._runs.effect_names import Write
from twice_audit.model.effects import Request


def with_mirrors(writes: list[Write]) -> list[Write]:
    """Marks each write whose money a repeat of its work would count twice."""
    priced = [write for write in writes if write.request.money and write.request.inferred]
    if len(priced) < 2:
        return writes
    # By what they share with a mirror: the write that stands for the money.
    payers: dict[tuple[object, ...], Request] = {}
    tries: dict[tuple[object, ...], int] = defaultdict(int)
    mirrors = {}
    for write in sorted(priced, key=_precedence):
        request = write.request
        amount = request.money.amount if request.money else Decimal(0)
        tries[request.work, write.gist] += 1
        signs: list[tuple[object, ...]] = [
            (request.execution, abs(amount), request.subject),
            (request.execution, abs(amount)),
        ]
        if request.subject and tries[request.work, write.gist] == 1:
            signs.append((write.turn, abs(amount), request.subject))
        found = (payers[sign] for sign in signs if sign in payers)
        if payer := next((each for each in found if _mirrors(request, each)), None):
            mirrors[request.id] = payer.route
        elif request.outcome != "refused" and not (request.guard or write.has_lasting_key):
            for sign in signs:
                payers.setdefault(sign, request)
    return [
        write._replace(request=replace(write.request, counted_with=route))
        if (route := mirrors.get(write.request.id))
        else write
        for write in writes
    ]


def _precedence(write: Write) -> tuple[bool, bool]:
    """A payment before its row, and a row that names the currency before a balance."""
    request = write.request
    return request.channel == "sql", not request.money or request.money.currency == UNSTATED


def _mirrors(request: Request, payer: Request) -> bool:
    if not (request.money and payer.money):
        return False
    if request.money.amount == -payer.money.amount:
        return True
    is_of_the_same = (
        len({request.subject, payer.subject} - {None}) < 2 or request.channel != payer.channel
    )
    # A balance names its account, and the row that explains its change an order.
    fields = (each.inferred.amount_field for each in (request, payer) if each.inferred)
    has_a_balance = any(read_name(field or "").words & vocabulary.CHANGE for field in fields)
    return request.route != payer.route and (is_of_the_same or has_a_balance)
