"""Large cases, multiplied from real runs: `python -m benchmarks.workload DIR THREADS`.

workload = Workload.build(folder, 100_000)
workload.grow(100)
workload.check()  # audits the case; raises unless it finds the seed's findings in every copy
"""

import argparse
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, Self

import msgspec
import tomlkit

from benchmarks.seed import THREADS, Renaming, Template, record_seed, rows_of, task_recipes
from twice.formats.journal import HASH_LENGTH, HEAD, chain
from twice_audit.cases import FILE_NAME
from twice_samples.recording import CHECKPOINTS, JOURNAL, PROVIDER_LOG

TWICE = str(Path(sys.executable).with_name("twice"))
JOURNAL_FILES = 4
_STATE = "workload.json"
_LINE_NUMBER = b'"}},{"key":"twice.journal.line","value":{"intValue":"'
_DATABASE_PATH = re.compile(rb'(?<="twice.checkpointer.path","value":\{"stringValue":)"[^"]*"')
_TEXT_OR_NULL = "nullif(CAST(? AS TEXT), '')"


class Workload(msgspec.Struct):
    """A case, which keeps the seed that it was made from in `seed/`."""

    path: str
    checkpoints: bool
    spans: bool
    provider_log: bool
    copies: int = 0
    # The last hash and the number of lines of each journal file.
    chains: dict[int, tuple[bytes, int]] = {}

    @classmethod
    def build(
        cls,
        folder: Path,
        threads: int,
        *,
        checkpoints: bool = True,
        spans: bool = True,
        provider_log: bool = True,
        seed: Path | None = None,
    ) -> Self:
        """`seed` is that of another workload, to save recording one."""
        folder.mkdir(parents=True)
        self = cls(str(folder.resolve()), checkpoints, spans, provider_log)
        if seed:
            shutil.copytree(seed, self.seed)
        else:
            record_seed(self.seed)
        self._begin()
        self.grow(threads)
        return self

    @classmethod
    def open(cls, folder: Path) -> Self:
        self = msgspec.json.decode((folder / _STATE).read_bytes(), type=cls)
        self.path = str(folder.resolve())
        return self

    @property
    def folder(self) -> Path:
        return Path(self.path)

    @property
    def seed(self) -> Path:
        return self.folder / "seed"

    @property
    def journal(self) -> Path:
        # A case's own journal leads to a database, so spans that are to stand alone go elsewhere.
        return self.folder / (JOURNAL if self.checkpoints else "spans")

    @property
    def threads(self) -> int:
        return self.copies * THREADS

    def grow(self, threads: int) -> None:
        """Add threads as a running app would: rows in the database, lines at the files' ends."""
        if threads % THREADS:
            raise SystemExit(f"The number of threads must be a multiple of {THREADS}.")
        with ExitStack() as stack:
            writers = [
                stack.enter_context(closing(writer()))
                for writer, wanted in (
                    (self._database_writer, self.checkpoints),
                    (self._journal_writer, self.spans),
                    (self._log_writer, self.provider_log),
                )
                if wanted
            ]
            for writer in writers:
                next(writer)
            for renaming in renamings(self.seed, self.copies, threads // THREADS):
                for writer in writers:
                    writer.send(renaming)
                self.copies += 1
        (self.folder / _STATE).write_bytes(msgspec.json.encode(self))

    def edit(self, threads: int) -> None:
        """Rewrite a checkpoint of so many threads, from all over the case. No finding changes."""
        with closing(sqlite3.connect(self.folder / CHECKPOINTS)) as database, database:
            rows = database.execute("SELECT max(rowid) FROM checkpoints GROUP BY thread_id")
            noted = "CAST(json_set(CAST(metadata AS TEXT), '$.note', 'edited') AS BLOB)"
            chosen = rows.fetchall()[:: max(self.threads // threads, 1)][:threads]
            database.executemany(
                f"UPDATE checkpoints SET metadata = {noted} WHERE rowid = ?", chosen
            )

    def check(self, *evidence: str) -> dict[str, Any]:
        """Audit the case, or `evidence` that holds the same threads, and return its totals."""
        flags = [
            f"--{flag}={self.seed / name}"
            for flag, name, wanted in (
                ("checkpoints", CHECKPOINTS, self.checkpoints),
                ("spans", JOURNAL, self.spans),
                ("provider-log", PROVIDER_LOG, self.provider_log),
            )
            if wanted
        ]
        return check_copies(_seed_tally(*flags), self.copies, *(evidence or [self.path]))

    def _begin(self) -> None:
        evidence: dict[str, list[str]] = {}
        settings: dict[str, object] = {"evidence": evidence}
        if self.checkpoints:
            evidence["checkpoints"] = [CHECKPOINTS]
            with closing(sqlite3.connect(self.folder / CHECKPOINTS)) as database:
                database.execute("PRAGMA journal_mode = WAL")
                for (table,) in rows_of(self.seed, "SELECT sql FROM sqlite_master WHERE sql > ''"):
                    database.execute(table)
        if self.spans:
            self.journal.mkdir()
            if not self.checkpoints:
                evidence["spans"] = [self.journal.name]
        if self.provider_log:
            settings["provider_log"] = [{"path": PROVIDER_LOG}]
            header = (self.seed / PROVIDER_LOG).read_bytes().splitlines(keepends=True)[0]
            (self.folder / PROVIDER_LOG).write_bytes(header)
        (self.folder / FILE_NAME).write_text(tomlkit.dumps(settings))

    def _database_writer(self) -> Generator[None, Renaming, None]:
        inserts = []
        for table in ("checkpoints", "writes"):
            values = ", ".join(
                "?" if type_ == "BLOB" else "CAST(? AS TEXT)" if required else _TEXT_OR_NULL
                for _, _, type_, required, *_ in rows_of(self.seed, f"PRAGMA table_info({table})")
            )
            template = Template(rows_of(self.seed, f"SELECT * FROM {table} ORDER BY rowid"))
            inserts.append((f"INSERT INTO {table} VALUES ({values})", template))
        with closing(sqlite3.connect(self.folder / CHECKPOINTS)) as database:
            database.execute("PRAGMA synchronous = OFF")
            while True:
                renaming = yield
                with database:
                    for insert, template in inserts:
                        database.executemany(insert, template.rows(renaming))

    def _journal_writer(self) -> Generator[None, Renaming, None]:
        (recorded,) = (self.seed / JOURNAL).iterdir()
        here = msgspec.json.encode(str(self.folder / CHECKPOINTS))
        lines = _DATABASE_PATH.sub(lambda _: here, recorded.read_bytes()).splitlines()
        numbered = len(HEAD) + HASH_LENGTH + len(_LINE_NUMBER)
        template = Template([line[numbered:].lstrip(b"0123456789")] for line in lines)
        while True:
            renaming = yield
            file = self.copies % JOURNAL_FILES
            digest, number = self.chains.get(file, (b"", 0))
            with (self.journal / f"worker-{file}.jsonl").open("ab", buffering=1 << 20) as journal:
                for (rest,) in template.rows(renaming):
                    number += 1
                    tail = b"%s%d%s" % (_LINE_NUMBER, number, rest)
                    digest = chain(digest, tail)
                    journal.write(b"%s%s%s\n" % (HEAD, digest, tail))
            self.chains[file] = digest, number

    def _log_writer(self) -> Generator[None, Renaming, None]:
        lines = (self.seed / PROVIDER_LOG).read_bytes().splitlines(keepends=True)[1:]
        template = Template([line] for line in lines)
        with (self.folder / PROVIDER_LOG).open("ab") as log:
            while True:
                log.writelines(line for (line,) in template.rows((yield)))


def renamings(seed: Path, first: int, copies: int) -> Iterator[Renaming]:
    tasks = task_recipes(seed)
    return (Renaming(copy, tasks) for copy in range(first, first + copies))


def audit_json(*evidence: str) -> dict[str, Any]:
    command = [TWICE, "audit", *evidence, "--format=json", "--fail-on=never"]
    return msgspec.json.decode(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def check_copies(original: Counter[str], copies: int, *evidence: str) -> dict[str, Any]:
    """Raises unless the audit is so many times the original's tally. Returns its totals."""
    audit = audit_json(*evidence)
    found = tally(audit)
    wrong = [
        f"{key}: expected {original[key] * copies}, found {found[key]}"
        for key in sorted({*original, *found})
        if original[key] * copies != found[key]
    ]
    if wrong:
        raise AssertionError("\n".join([f"The audit of {evidence[0]} is wrong.", *wrong]))
    return audit["totals"]


@cache
def _seed_tally(*evidence: str) -> Counter[str]:
    return tally(audit_json(*evidence))


def tally(audit: dict[str, Any]) -> Counter[str]:
    totals = audit["totals"]
    counts: Counter[Any] = Counter(
        {name: totals[name] for name in ("threads", "checkpoints", "spans", "provider_records")}
    )
    for currency, excess in totals["excess"].items():
        for certainty in ("confirmed", "possible"):
            counts[f"{certainty} excess in {currency}"] = Decimal(excess[certainty])
    counts.update(f"{thread['verdict']} threads" for thread in audit["threads"])
    counts.update(
        f"{effect['kind']} delivered {effect['delivered']}" for effect in audit["effects"]
    )
    counts.update(
        " ".join([found["certainty"], found["severity"], found["rule"], *found.get("causes", ())])
        for found in audit["findings"]
    )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description="Build a case, or add threads to one built here.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int, help=f"how many to add: a multiple of {THREADS}")
    for part in ("checkpoints", "spans", "provider-log"):
        parser.add_argument(f"--{part}", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--check", action="store_true", help="audit it and check the findings")
    parts = vars(parser.parse_args())
    folder, threads, check = parts.pop("folder"), parts.pop("threads"), parts.pop("check")
    if (folder / _STATE).exists():
        workload = Workload.open(folder)
        workload.grow(threads)
    else:
        workload = Workload.build(folder, threads, **parts)
    print(f"{folder} has {workload.threads:,} threads.")
    if check:
        print("The audit is right:", workload.check())


if __name__ == "__main__":
    main()
