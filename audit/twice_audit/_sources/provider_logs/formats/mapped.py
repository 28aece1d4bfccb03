"""Any other table, as `[provider_log.columns]` describes it."""

from msgspec.structs import asdict

from twice_audit._settings import ColumnSettings, ProviderLogSettings
from twice_audit._sources.provider_logs.formats.format import Cells, Format, by_status, word
from twice_audit._sources.provider_logs.tables import Layout, keyword, tidy
from twice_audit.model.provider import Status


def mapped_format(columns: ColumnSettings, settings: ProviderLogSettings) -> Format:
    headings = {field: (name,) for field, name in asdict(columns).items() if name}
    wanted = {}
    for name, values in (settings.only or {}).items():
        headings[f"only {name}"] = (name,)
        wanted[f"only {name}"] = {keyword(tidy(value)) for value in values}

    def status(cells: Cells) -> Status | None:
        if any(word(cells, field) not in values for field, values in wanted.items()):
            return None
        return by_status(cells)

    return Format(
        name="mapped table",
        layout=Layout(headings),
        kind=keyword(settings.kind) if settings.kind else None,
        status=status,
        # A table with one currency for all its rows is a ledger, which converts the others.
        measure=lambda cells: "paid" if cells.get("currency") else "booked",
        units=settings.units or "major",
        sign=settings.sign or "positive",
    )
