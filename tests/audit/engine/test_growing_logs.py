"""Rows appended to a provider's log give what reading the whole log gives."""

import pytest

from tests.audit.engine.contents import contents
from tests.bench import chain
from twice_audit._case import find_case
from twice_audit._engine import pipeline
from twice_audit._sources.provider_logs import ProviderLog

HEADER = "id,created,kind,subject,amount,currency,status\n"
ROW = "re_1,2026-04-13T10:00:00Z,refund,order-1,42.00,USD,\n"


@pytest.mark.parametrize(
    ("start", "more", "reads_on"),
    [
        (ROW, ROW.replace("re_1", "re_2"), True),
        (ROW, ROW.replace("USD,", "USD,failed"), True),
        (ROW, "re_2,never,refund,order-1,42.00,USD,\n", True),
        ("", ROW, True),
        (ROW.replace("\n", "\r"), "\n" + ROW.replace("re_1", "re_2"), True),
        (ROW, "re_2,03/04/2026,refund,b,1,USD,\nre_3,13/04/2026,refund,c,1,USD,\n", True),
        # The last row was cut short, or is in the middle of a quoted cell.
        (ROW[:-7], ROW[-7:], False),
        ('re_1,2026-04-13,refund,"order\n', '1",42.00,USD,\n', False),
        # A later row shows that yen are padded to three decimals.
        (
            ROW.replace("42.00,USD", "5.000,JPY"),
            ROW.replace("re_1", "re_2").replace("42.00", "0.250"),
            False,
        ),
    ],
)
def test_appended_rows(bench, tmp_path, monkeypatch, start, more, reads_on):
    bench.invoke(chain(lambda state: bench.pay()), {})
    log = tmp_path / "log.csv"
    log.write_bytes((HEADER + start).encode())
    case = find_case(bench.folder, provider_logs=[log])
    pipeline.refresh(case, tmp_path / "kept")
    log.write_bytes((HEADER + start + more).encode())
    pipeline.refresh(case, tmp_path / "rebuilt")
    monkeypatch.delattr(ProviderLog, "__iter__" if reads_on else "after")
    pipeline.refresh(case, tmp_path / "kept")
    assert contents(tmp_path / "kept") == contents(tmp_path / "rebuilt")
