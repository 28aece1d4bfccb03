"""The plain provider log: one row for each thing that the provider did."""

from twice_audit._sources.provider_logs.formats.format import Format
from twice_audit._sources.provider_logs.tables import Layout

FORMAT = Format(
    name="plain log",
    layout=Layout(
        {name: (name,) for name in ("id", "created", "kind", "subject", "amount", "currency")},
        {name: (name,) for name in ("key", "status")},
    ),
)
