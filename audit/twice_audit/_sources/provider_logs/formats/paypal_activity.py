"""PayPal's activity and statements, in English, German, Spanish, French, Italian or Dutch."""

import re
from contextlib import suppress

from twice_audit._sources.provider_logs.amounts import is_negative
from twice_audit._sources.provider_logs.formats.format import Cells, Format, by_status, word
from twice_audit._sources.provider_logs.tables import Layout
from twice_audit.model.provider import Status

_REFUND = re.compile("refund|rückzahlung|erstattung|reembolso|remboursement|rimborso|terugbetaling")


def _any_of(headings: str) -> tuple[str, ...]:
    return tuple(headings.split("|"))


def _status(cells: Cells) -> Status | None:
    if not _REFUND.search(word(cells, "type")):
        return None
    # Money that came in is a refund of something that the account had bought, unless it is the
    # account's own refund coming back.
    if re.search(r"\d", amount := cells.get("amount", "")) and not is_negative(amount):
        with suppress(ValueError):
            return "failed" if by_status(cells) == "failed" else None
        return None
    return by_status(cells)


def _charge(cells: Cells) -> str | None:
    """What came in on account of another transaction, as a conversion does, is none."""
    is_own = not (is_negative(cells.get("amount", "-")) or cells.get("subject"))
    return cells.get("id") if is_own and not _REFUND.search(word(cells, "type")) else None


FORMAT = Format(
    name="PayPal activity",
    layout=Layout(
        {
            "id": _any_of(
                "Transaction ID|Transaktionscode|Id. de transacción|Numéro de transaction"
                "|Codice transazione|Transactiereferentie"
            ),
            "created": _any_of("Date|Datum|Fecha|Data"),
            "type": _any_of(
                "Type|Typ|Tipo|Description|Beschreibung|Descripción|Descrizione|Omschrijving"
            ),
            "amount": _any_of("Gross|Brutto|Bruto|Avant commission|Brut|Lordo"),
            "currency": _any_of("Currency|Währung|Divisa|Devise|Valuta"),
        },
        {
            "time": _any_of("Time|Uhrzeit|Hora|Heure|Ora|Orario|Tijd"),
            "zone": _any_of(
                "Time Zone|TimeZone|Zeitzone|Zona horaria|Fuseau horaire|Fuso orario|Tijdzone"
            ),
            "subject": _any_of(
                "Reference Txn ID|Zugehöriger Transaktionscode|Id. de referencia de trans."
                "|Numéro de la transaction de référence|Codice transazione di riferimento"
            ),
            "status": _any_of("Status|Estado|État|Stato"),
        },
        references=_any_of(
            "Invoice ID|Invoice Number|Custom Number|Rechnungsnummer|Id. de factura"
            "|Numéro de facture|Identifiant de facture|N. fattura|Factuurreferentie"
        ),
    ),
    provider="paypal",
    kind="refund",
    status=_status,
    charge=_charge,
    sign="either",
    is_local=True,
)
