"""The demo's cases, recorded by running the samples."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from twice_audit.cases import FILE_NAME
from twice_audit.model.errors import AuditError
from twice_samples.controls import record_controls
from twice_samples.desk_runs import record_desk
from twice_samples.payables.morning import INVOICES, record_morning
from twice_samples.quarter import unpack_quarter
from twice_samples.recording import CHECKPOINTS, JOURNAL, PROVIDER_LOG, recording
from twice_samples.state import SAMPLES
from twice_samples.state.runner import Runner
from twice_samples.traffic import demo_traffic

RECEIPT = ".twice-demo.json"
# Any twice.toml in this case holds a reader's corrections, which a later demo keeps.
_WITHOUT_SETTINGS = "undeclared"


def record_demo(cases_dir: Path, progress: Callable[[str], None]) -> list[Path]:
    """Record each case, in place of an earlier demo's cases if any."""
    tickets = demo_traffic()
    refunds = partial(record_desk, tickets=tickets)
    cases: dict[str, tuple[str, Callable[[Path], object]]] = {
        "unguarded": (f"{len(tickets)} refunds with guards off", partial(refunds, guards=False)),
        "guarded": ("the same refunds with guards on", partial(refunds, guards=True)),
        "state": (f"{len(SAMPLES)} graphs that show how state merges", _record_state),
        "controls": ("refunds that keys do not protect", record_controls),
        _WITHOUT_SETTINGS: (
            f"{len(INVOICES)} jobs of an app that declares nothing",
            record_morning,
        ),
        "quarter": ("a quarter of an app that never had Twice, as recorded", unpack_quarter),
    }
    try:
        # Every case is checked before any is touched, so that a refusal changes nothing.
        earlier = {name: _replaceable_files(cases_dir / name) for name in cases}
        for name, (description, record) in cases.items():
            progress(f"Running {description}")
            folder = cases_dir / name
            folder.mkdir(parents=True, exist_ok=True)
            for path in earlier[name]:
                path.unlink()
            try:
                record(folder)
            finally:
                # Also after Ctrl-C, so that the next demo can replace the half-made case.
                _write_receipt(folder)
    except OSError as error:
        raise AuditError(
            f"The demo could not be recorded in {cases_dir}: {error.strerror or error}. "
            "Give it a folder that you can write to."
        ) from error
    return [cases_dir / name for name in cases]


def _record_state(folder: Path) -> None:
    with recording(folder) as checkpointer:
        for thread, sample in SAMPLES.items():
            sample(Runner(checkpointer, thread))


class _Receipt(msgspec.Struct):
    """The files that the demo made in a case, so that it replaces those and no others."""

    format: Literal[1]
    sha256: dict[str, str]


def _write_receipt(case: Path) -> None:
    (case / RECEIPT).write_bytes(msgspec.json.encode(_Receipt(1, _evidence_digests(case))))


def _replaceable_files(case: Path) -> list[Path]:
    """The evidence that an earlier demo left. Raises AuditError if any is someone else's.

    Other files in a demo's case, such as notes and the index, are not in the way and stay.
    """
    if not case.exists() or not any(case.iterdir()):
        return []
    try:
        made = msgspec.json.decode((case / RECEIPT).read_bytes(), type=_Receipt).sha256
    except (FileNotFoundError, msgspec.DecodeError):
        raise _in_the_way(f"{case} holds files that the demo did not make") from None
    found = _evidence_digests(case)
    for name, digest in found.items():
        if made.get(name) != digest:
            raise _in_the_way(f"{case / name} was added or changed after the demo ran")
    # What audits saw of the old journals would make their replacement a loss.
    return [*(case / name for name in found), *case.glob("seen/*.json")]


def _evidence_digests(case: Path) -> dict[str, str]:
    paths = [case / CHECKPOINTS, case / PROVIDER_LOG, *case.glob(f"{JOURNAL}/**/*")]
    paths += [case / FILE_NAME] * (case.name != _WITHOUT_SETTINGS)
    # A reader leaves SQLite's write-ahead log empty; anything in it is a change to the database.
    paths += [log for log in case.glob(f"{CHECKPOINTS}-wal") if log.stat().st_size]
    return {path.relative_to(case).as_posix(): _digest(path) for path in paths if path.is_file()}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(problem: str) -> AuditError:
    return AuditError(f"{problem}. Move it away, or give the demo another folder.")
