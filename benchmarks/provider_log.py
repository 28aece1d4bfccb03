"""Time the provider log reader: `python benchmarks/provider_log.py [ROWS]`."""

import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from twice_audit._records.provider import Record
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs import read_provider_log

START = datetime(2026, 1, 1, tzinfo=UTC)
ROWS = {
    "clean": "re_{0},{1:%Y-%m-%dT%H:%M:%SZ},refund,return-{0},{2}.{3:02},EUR,refund:{0},succeeded",
    "re-saved": 're_{0},{1:%d/%m/%Y %H:%M},Refund,return-{0},"{2},{3:02} €",EUR,,Succeeded',
}


def main(rows: int) -> None:
    for name, row in ROWS.items():
        with TemporaryDirectory() as folder:
            path = Path(folder, "log.csv")
            with path.open("w", encoding="utf-8") as file:
                print("id,created,kind,subject,amount,currency,key,status", file=file)
                for n in range(rows):
                    created = START + timedelta(days=90 * n / rows)
                    print(row.format(n, created, n % 997, n % 100), file=file)
            start = time.process_time()
            log = read_provider_log(ProviderLogSettings(str(path)))
            records = sum(isinstance(record, Record) for record in log)
            print(f"{name}: {records:,} records in {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
