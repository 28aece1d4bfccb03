"""Small provider logs to read."""

import csv
import io

from twice.formats.profiles import load_profiles
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs import ProviderLog

USUAL = {
    "id": "re_1",
    "created": "2026-03-14T10:00:00Z",
    "kind": "refund",
    "subject": "return-99",
    "amount": "42.00",
    "currency": "USD",
    "key": "",
    "status": "succeeded",
}


def open_log(path, **settings):
    return ProviderLog(ProviderLogSettings(str(path), **settings), load_profiles({}, {}))


def read(folder, content, **settings):
    path = folder / "log.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(open_log(path, **settings))


def read_rows(folder, *changes, **settings):
    """Read a log with one row for each set of changes to the usual cells."""
    text = io.StringIO()
    csv.writer(text).writerows([USUAL, *((USUAL | change).values() for change in changes)])
    return read(folder, text.getvalue(), **settings)
