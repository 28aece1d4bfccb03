"""What audits have seen of a case's journals, so that a later one notices what is gone.

A hash chain cannot show that its end was cut, nor a folder that a file was deleted. The notes are
kept beside the index and not in it, since that may be deleted.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from twice.formats import private_files
from twice_audit._sources.spans.compacted import LINK, OPENING_BYTES
from twice_audit._sources.spans.documents import opened
from twice_audit._sources.spans.folder import Damage
from twice_audit.model.base import Gap, Pointer
from twice_audit.model.errors import AuditError

FOLDER = "seen"
FORMAT = 1
_SHARED = "shared"


class _Note(Struct, omit_defaults=True):
    format: int
    # Of a journal: its name when it last grew, and the most records that each thread had in it.
    file: str = ""
    records: dict[str, int] = {}
    # Of the case: the threads of each alarm that had several, by its id and by the journals that
    # it was found without.
    findings: dict[str, list[str]] = {}


def chain_of(path: Path) -> str | None:
    """The hash of a journal's first line. It stays when the file is renamed, moved or gzipped."""
    with opened(path) as (file, _):
        link = LINK.search(file.read(OPENING_BYTES))
    return link[1].decode() if link else None


class Seen:
    def __init__(self, case: Path, *, may_write: bool) -> None:
        self._folder = case / FOLDER
        self._losses: dict[str, set[str]] = {}
        self._may_write = may_write and os.access(
            self._folder if self._folder.exists() else case, os.W_OK
        )

    def losses(
        self, journals: Mapping[str, Sequence[Path]], count: Callable[[Path], dict[str, int]]
    ) -> Iterator[Damage]:
        """Notes what is new. `journals` are by chain; `count` gives a file's records by thread."""
        noted = {path.stem for path in self._folder.glob("[!.]*.json")} - {_SHARED}
        for chain in sorted(noted | journals.keys()):
            if not (note := self._read(chain)):
                yield Damage(self._unreadable(chain), ())
                continue
            now, *copies = [count(path) for path in journals.get(chain, ())] or [{}]
            for copy in copies:
                now |= {thread: n for thread, n in copy.items() if n > now.get(thread, 0)}
            if now == note.records:
                continue
            if lost := {thread for thread, n in note.records.items() if n > now.get(thread, 0)}:
                self._losses[chain] = lost
                yield from self._lost(chain, note.file, lost, is_gone=chain not in journals)
            if more := {thread: n for thread, n in now.items() if n > note.records.get(thread, 0)}:
                name = os.fsencode(journals[chain][0].name).decode(errors="replace")
                self._write(chain, _Note(FORMAT, name, note.records | more))

    def note_shared(self, findings: Mapping[str, list[str]]) -> None:
        """Call it after `losses`, with the threads of each alarm that has several."""
        if not (findings and self._folder.exists() and (note := self._read(_SHARED))):
            return
        known, ever = dict(note.findings), {id: set(each) for id, each in findings.items()}
        # With its earlier threads, or one that joins after a loss would get a gap an audit later.
        for name, threads in known.items():
            ever.get(name.partition(" ")[0], set()).update(threads)
        for id, threads in findings.items():
            despite = (chain for chain, lost in self._losses.items() if lost & ever[id])
            name = " ".join((id, *despite))
            known[name] = sorted({*known.get(name, ()), *threads})
        if known != note.findings:
            self._write(_SHARED, _Note(FORMAT, findings=known))

    def lower(self, chain: str, removed: Mapping[str, int]) -> None:
        """Records of these threads are about to be pruned from a journal."""
        if note := self._read(chain):
            left = {thread: n - removed.get(thread, 0) for thread, n in note.records.items()}
            self._cut(chain, note, {thread: n for thread, n in left.items() if n > 0}, {})

    def withdraw(self, chain: str) -> None:
        """The journal was taken out of the case on purpose, so it is no loss."""
        (self._folder / f"{chain}.json").unlink(missing_ok=True)

    def forget(self, thread: str) -> None:
        for draft in self._folder.glob(".*.part"):
            draft.unlink(missing_ok=True)
        for name in [path.stem for path in self._folder.glob("[!.]*.json")]:
            if note := self._read(name):
                records = {other: n for other, n in note.records.items() if other != thread}
                findings = {id: each for id, each in note.findings.items() if thread not in each}
                self._cut(name, note, records, findings)

    def _cut(
        self, name: str, note: _Note, records: dict[str, int], findings: dict[str, list[str]]
    ) -> None:
        if not (records or findings):
            (self._folder / f"{name}.json").unlink(missing_ok=True)
        elif (records, findings) != (note.records, note.findings):
            self._write(name, _Note(FORMAT, note.file, records, findings))

    def _lost(self, chain: str, file: str, lost: set[str], *, is_gone: bool) -> Iterator[Damage]:
        how = "is gone, or was replaced" if is_gone else "has lost records"
        what = f"The journal {file} {how} since an audit read it."
        fix = (
            "Restore it from a backup. To accept the loss, check that period against the "
            f"provider's log, and delete {FOLDER}/{chain}.json in the case."
        )
        evidence = (Pointer("file", file),)
        yield Damage(Gap(f"seen:{chain}", what, fix, evidence=evidence), tuple(sorted(lost)))
        if not (shared := self._read(_SHARED)):
            yield Damage(self._unreadable(_SHARED), ())
            return
        # The other half of a duplicate would look clean.
        before = (threads for name, threads in shared.findings.items() if chain not in name)
        others = {t for each in before if lost.intersection(each) for t in each}
        if others := others - lost:
            what += " It held records of a thread with which this one shared a finding."
            yield Damage(Gap(f"seen:{chain}", what, fix, evidence=evidence), tuple(sorted(others)))

    def _unreadable(self, name: str) -> Gap:
        what = f"{FOLDER}/{name}.json cannot be read, so a loss of journal records would not show."
        return Gap(f"seen:{name}", what, "Restore it from a backup, or delete it to start anew.")

    def _read(self, name: str) -> _Note | None:
        path = self._folder / f"{name}.json"
        try:
            note = msgspec.json.decode(path.read_bytes(), type=_Note)
        except (FileNotFoundError, NotADirectoryError):
            return _Note(FORMAT)
        except (OSError, ValueError, msgspec.MsgspecError, RecursionError):
            return None
        if note.format > FORMAT:
            raise AuditError(f"{path} is in format {note.format}. Upgrade Twice to read it.")
        return note

    def _write(self, name: str, note: _Note) -> None:
        if not self._may_write:
            return
        draft = self._folder / f".{os.urandom(8).hex()}.part"
        try:
            with open(draft, "xb", opener=private_files.opener) as file:
                file.write(msgspec.json.encode(note))
            draft.replace(self._folder / f"{name}.json")
        except OSError as error:
            raise AuditError(f"{self._folder} cannot be written: {error.strerror}.") from error
