"""The demo's cases, recorded by running the samples."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from twice_audit.model.errors import AuditError
from twice_samples.controls import record_controls
from twice_samples.desk_runs import record_desk
from twice_samples.receipts import replaceable_files, write_receipt
from twice_samples.recording import recording
from twice_samples.state import SAMPLES
from twice_samples.state.runner import Runner
from twice_samples.traffic import demo_traffic


def record_demo(cases_dir: Path, progress: Callable[[str], None]) -> list[Path]:
    """Record each case, in place of an earlier demo's cases if any."""
    tickets = demo_traffic()
    refunds = partial(record_desk, tickets=tickets)
    cases: dict[str, tuple[str, Callable[[Path], object]]] = {
        "unguarded": (f"{len(tickets)} refunds with guards off", partial(refunds, guards=False)),
        "guarded": ("the same refunds with guards on", partial(refunds, guards=True)),
        "state": (f"{len(SAMPLES)} graphs that show how state merges", _record_state),
        "controls": ("refunds that keys do not protect", record_controls),
    }
    try:
        # Every case is checked before any is touched, so that a refusal changes nothing.
        earlier = {name: replaceable_files(cases_dir / name) for name in cases}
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
                write_receipt(folder)
    except OSError as error:
        raise AuditError(
            f"The demo could not be recorded in {cases_dir}: {error.strerror or error}. "
            "Give it a folder that you can write to."
        ) from error
    return [cases_dir / name for name in cases]


def _record_state(folder: Path) -> None:
    with recording(folder, provider_log=False) as checkpointer:
        for thread, sample in SAMPLES.items():
            sample(Runner(checkpointer, thread))
