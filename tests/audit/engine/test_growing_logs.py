"""A provider's log that changes gives what reading all of it gives, and little of it is read."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.audit.engine.contents import contents
from tests.bench import RETRY, chain
from twice_audit._case import find_case
from twice_audit._engine import pipeline
from twice_audit._sources.provider_logs import tables
from twice_audit._sources.provider_logs.records import RecordReader

HEADER = "id,created,kind,subject,amount,currency,status\n"
ROW = "re_1,2026-04-13T10:00:00Z,refund,order-1,42.00,USD,\n"


def counting(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: (calls.append(a), real(*a, **k))[1])
    return calls


@pytest.mark.parametrize(
    ("start", "more", "rows_read"),
    [
        (ROW, ROW.replace("re_1", "re_2"), 1),
        (ROW, ROW.replace("USD,", "USD,failed"), 1),
        (ROW + ROW.replace("USD,", "USD,failed"), ROW.replace("T10", "T11"), 1),
        (ROW, "re_2,never,refund,order-1,42.00,USD,\n", 1),
        ("", ROW, 1),
        (ROW, HEADER + ROW.replace("04-13", "05-13").replace("re_1", "re_2"), 1),
        (ROW.replace("refund", "charge"), ROW.replace("refund", "charge").replace("42", "9"), 1),
        (ROW.replace("\n", "\r"), "\n" + ROW.replace("re_1", "re_2"), 1),
        (ROW, "re_2,03/04/2026,refund,b,1,USD,\nre_3,13/04/2026,refund,c,1,USD,\n", 2),
        # The last row was cut short, or is in the middle of a quoted cell.
        (ROW + ROW[:-7], ROW[-7:], 1),
        ('re_1,2026-04-13,refund,"order\n', '1",42.00,USD,\n', 1),
        # A later row shows that yen are padded to three decimals.
        (
            ROW.replace("42.00,USD", "5.000,JPY"),
            ROW.replace("re_1", "re_2").replace("42.00", "0.250"),
            2,
        ),
    ],
)
def test_rows_that_come_and_go(bench, tmp_path, monkeypatch, start, more, rows_read):
    monkeypatch.setattr(tables, "PART_ROWS", 1)
    bench.invoke(chain(lambda state: bench.pay()), {})
    log = tmp_path / "log.csv"
    log.write_bytes((HEADER + start).encode())
    case, kept = find_case(bench.folder, provider_logs=[log]), tmp_path / "kept"
    pipeline.refresh(case, kept)
    first = contents(kept)

    log.write_bytes((HEADER + start + more).encode())
    pipeline.refresh(case, tmp_path / "rebuilt")
    read = counting(monkeypatch, RecordReader, "_read")
    pipeline.refresh(case, kept)
    assert (contents(kept), len(read)) == (contents(tmp_path / "rebuilt"), rows_read)

    log.write_bytes((HEADER + start).encode())
    pipeline.refresh(case, kept)
    assert contents(kept) == first


def test_an_effect_is_judged_again_only_while_the_logs_end_is_near_it(bench, tmp_path, monkeypatch):
    bench.provider.fail("order-1", "lost-response")
    bench.invoke(chain(lambda state: bench.pay(), retry_policy=RETRY), {})
    header, paid, _ = bench.log.read_text().splitlines()
    log, kept = tmp_path / "log.csv", tmp_path / "kept"
    judged, seen = counting(monkeypatch, pipeline, "requested_effect"), []
    for step, hours in enumerate([[], [1], [1, 2], []]):
        later = [dict(zip(header.split(","), paid.split(","), strict=True)) for _ in hours]
        for row, hour in zip(later, hours, strict=True):
            created = (datetime.now(UTC) + timedelta(hours=hour)).isoformat()
            row.update(id=f"other-{hour}", subject=f"other-{hour}", amount="1.00", created=created)
        log.write_text("\n".join([header, paid, *(",".join(row.values()) for row in later), ""]))
        case = find_case(bench.folder, provider_logs=[log])
        judged.clear()
        pipeline.refresh(case, kept)
        seen.append((len(judged), contents(kept)["findings"]))
        pipeline.refresh(case, tmp_path / str(step))
        assert contents(kept) == contents(tmp_path / str(step))
    assert [times for times, _ in seen] == [1, 1, 0, 1]
    assert seen[0] == seen[3] != seen[1]
