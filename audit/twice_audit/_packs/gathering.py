"""Gathering a scope's evidence, settings and reviews into a folder that is a case of its own."""

import gzip
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import filterfalse, takewhile
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from msgspec.structs import replace

from twice.formats.journal import HEAD
from twice_audit import _settings
from twice_audit._case import Case
from twice_audit._packs.masking import Masker
from twice_audit._reviews import store as reviews
from twice_audit._reviews.overlay import read_reviews
from twice_audit._runs.namesakes import Namesake, tell_apart
from twice_audit._runs.traces import unnamed_thread
from twice_audit._scope import Scope
from twice_audit._settings import EvidenceSettings, ProviderLogSettings
from twice_audit._sources.abridged_journal import Abridger
from twice_audit._sources.checkpoints import open_store, packed
from twice_audit._sources.journal import Item, JournalFile
from twice_audit._sources.pack.archive import safe_name
from twice_audit._sources.pack.manifest import EVIDENCE
from twice_audit._sources.provider_logs import ProviderLog, extract
from twice_audit._sources.provider_logs.records import LogRow
from twice_audit._sources.removals import Removals
from twice_audit._sources.spans.folder import RECEIVED, is_mark, is_received
from twice_audit.model.provider import Record, RejectedRow, SkippedRow
from twice_audit.model.spans import ForeignSpan, Span

# A trace, and a span's id in it.
_Key = tuple[str, str]
_WITHHELD = "it is left out of this pack, since it may be another thread's"


class Gathering:
    def __init__(self, case: Case, scope: Scope, folder: Path, *, masked: bool) -> None:
        self._case = case
        self._scope = scope
        self._folder = folder
        self._profiles = case.profiles()
        # The id that each thread has in the evidence, by its name.
        self._ids = {s.thread: scope.index.stored_id(s.thread) for s in scope.threads()}
        self._threads = set(self._ids.values())
        # One that only the journal named, and that could not be read, is a gap in the case.
        read = {source.location for source in scope.index.sources()}
        self._databases = (
            *case.checkpoints,
            *(n for n in scope.index.noted_databases() if n in read),
        )
        self._span_files = case.span_files()
        self._removals = Removals(self._span_files)
        # With neither, journals and logs are copied byte for byte.
        is_part = scope.chosen or case.only_stored
        self._belonging = _Belonging(scope, self._threads, self._all_spans) if is_part else None
        self._namesakes = list(self._other_namesakes()) if is_part else []
        self._namesakes_spans = {span.id for _, other in self._namesakes for span in other.spans}
        self._masker = Masker(self._known_names()) if masked else None

    def run(self) -> None:
        case = self._case
        settings = replace(
            case.settings,
            evidence=EvidenceSettings(tuple(self._checkpoints()), tuple(self._journals())),
            provider_log=tuple(self._log(n, log) for n, log in enumerate(case.provider_logs, 1)),
        )
        text = tomlkit.dumps(_given(msgspec.to_builtins(settings)))
        (self._folder / _settings.FILE_NAME).write_text(text, "utf-8")
        if entries := read_reviews(case, self._scope.index, self._scope).entries:
            (self._folder / reviews.FILE_NAME).write_bytes(reviews.encode(entries))

    def _known_names(self) -> Iterator[str]:
        """What the journal or the findings say in any case, and the state must still match."""
        scope = self._scope
        names = [finding.subject for finding in scope.findings()]
        for effect in scope.effects():
            names += (
                effect.subject,
                *(name for r in effect.requests for name in (r.subject, r.key)),
            )
        names_approvers = any(policy.approver_at for policy in self._case.settings.approval)
        for summary in scope.threads():
            names.append(self._ids[summary.thread])
            if names_approvers:
                clearances = scope.index.thread(summary.thread).run.clearances
                names += (each.decision.approver for each in clearances if each.decision)
        return filter(None, names)

    def _other_namesakes(self) -> Iterator[tuple[str, Namesake]]:
        """The threads of other apps that only have the same id as one of these."""
        # The index knows nothing of those that are in no database that was named.
        shared = self._threads if self._case.only_stored else self._scope.index.shared_ids()
        spans: dict[str, list[Span]] = {id: [] for id in shared & self._threads}
        for span in self._all_spans() if spans else ():
            if isinstance(span, Span) and span.thread in spans:
                spans[span.thread].append(span)
        with ExitStack() as opened:
            stores = [opened.enter_context(open_store(each)) for each in self._databases]
            for id, theirs in spans.items():
                saved = enumerate(store.read(id) for store in stores)
                stored = {number: rows for number, rows in saved if rows.checkpoints}
                locations = [store.location for store in stores]
                parts = tell_apart(id, theirs, stored, locations, self._profiles)
                yield from ((id, part) for part in parts if part.name not in self._ids)

    def _checkpoints(self) -> Iterator[str]:
        for number, location in enumerate(self._databases):
            name = self._place("checkpoints", f"{number + 1}{packed.SUFFIX}")
            others = {id for id, other in self._namesakes if number in other.stored}
            with open_store(location) as store:
                threads = (
                    sorted(self._threads - others) if self._scope.chosen else list(store.threads())
                )
                forgotten = self._removals.forgotten
                rows = (
                    store.read(id) for id in threads if id in self._threads or not forgotten(id)
                )
                packed.write_packed(
                    self._folder / name, map(self._masker.thread, rows) if self._masker else rows
                )
            yield name

    def _journals(self) -> Iterator[str]:
        """Files keep their names, which findings point to, and the files that were beside them."""
        homes = dict.fromkeys(file.parent for file in self._span_files)
        numbers = {home: str(number) for number, home in enumerate(homes, 1)}
        named: dict[str, None] = {}
        for file, place in self._span_files.items():
            received = [RECEIVED] * is_received(file)
            name = self._place("journal", numbers[file.parent], *received, file.name)
            if self._copy_journal(file, self._folder / name):
                named[name if file == place else name.rpartition("/")[0]] = None
        yield from named

    def _copy_journal(self, file: Path, copy: Path) -> bool:
        if is_mark(file) or not (self._belonging or (self._masker and not _is_own(file))):
            shutil.copyfile(file, copy)
            return True
        abridger = Abridger(file, self._profiles, self._threads, self._keeps, self._masker)
        with gzip.open(copy, "wb") if copy.suffix == ".gz" else copy.open("wb") as out:
            out.writelines(abridger.abridged())
        if not abridger.is_relevant:
            copy.unlink()
        return abridger.is_relevant

    def _keeps(self, span: Span | ForeignSpan) -> bool:
        is_ours = not self._belonging or self._belonging.has_span(span)
        return is_ours and span.id not in self._namesakes_spans

    def _all_spans(self) -> Iterator[Item]:
        for file in filterfalse(is_mark, self._span_files):
            yield from JournalFile(file, [], named=False, profiles=self._profiles)

    def _log(self, number: int, settings: ProviderLogSettings) -> ProviderLogSettings:
        original = Path(settings.path)
        suffix = extract.SUFFIX if self._scope.chosen or self._masker else ""
        name = self._place("provider-logs", str(number), original.name + suffix)
        if suffix:
            log = ProviderLog(settings, self._profiles)
            rows = msgspec.json.encode(extract.extract(original, log, self._row))
            (self._folder / name).write_bytes(msgspec.json.format(rows) + b"\n")
        else:
            shutil.copyfile(original, self._folder / name)
        return replace(settings, path=name)

    def _row(self, row: LogRow) -> LogRow | None:
        """A record has none of its log's other columns, but its references may be anything."""
        if isinstance(row, Record) and self._removals.has_forgotten(row):
            return None
        part = self._belonging.part_of(row) if self._belonging and self._scope.chosen else row
        if self._masker and isinstance(part, Record):
            return replace(part, references=self._masker.value(part.references, "reference"))
        if self._masker and isinstance(part, SkippedRow) and (charge := part.charge):
            references = self._masker.value(charge.references, "reference")
            return replace(part, charge=replace(charge, references=references))
        return part

    def _place(self, *parts: str) -> str:
        name = "/".join((EVIDENCE, *map(safe_name, parts)))
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return name


def _is_own(file: Path) -> bool:
    """Whether it is a journal that Twice recorded here, which holds no state to mask."""
    with file.open("rb") as opened:
        return opened.read(len(HEAD)) == HEAD and not is_received(file)


def _given(value: Any) -> Any:
    """TOML has no way to write None."""
    if isinstance(value, dict):
        return {key: _given(item) for key, item in value.items() if item is not None}
    return list(map(_given, value)) if isinstance(value, list | tuple) else value


class _Belonging:
    """Which spans and which rows of a provider's log are the chosen threads' own."""

    def __init__(
        self, scope: Scope, threads: set[str], all_spans: Callable[[], Iterable[object]]
    ) -> None:
        self._all_spans = all_spans
        effects = list(scope.effects())
        records = [record for effect in effects for record in scope.index.records_of(effect.id)]
        # A gap of the whole case goes with the pack, and the rows that it cites may be anyone's.
        self._unowned = {p for f in scope.findings() if not f.threads for p in f.evidence}
        self._pointers = {
            *(p for finding in scope.findings() if finding.threads for p in finding.evidence),
            *(request.pointer for effect in effects for request in effect.requests),
        }
        self._threads = threads
        self._charges = {effect.about.charge for effect in effects}
        self._span_ids = {p.id for p in self._pointers | self._unowned if p.type == "span"}
        self._entries = {record.entry for record in records if record.entry}
        self._records = {(record.kind, record.id) for record in records}
        self._undone = [record for record in records if record.status != "done"]
        # The spans from outside any node that have been kept, so that those beneath them are too.
        self._outsiders: set[str | None] = set()

    def has_span(self, span: Span | ForeignSpan) -> bool:
        """Ask in the journal's order."""
        if isinstance(span, ForeignSpan):
            owners = self._owners[span.trace, span.id] or {unnamed_thread(span)}
            return owners <= self._threads
        if span.thread:
            return span.thread in self._threads or bool(
                span.pruned and span.span_id in self._span_ids
            )
        is_ours = (
            (bool(span.nearby_threads) and self._threads.issuperset(span.nearby_threads))
            or (not span.nearby_threads and span.span_id in self._span_ids)
            or not self._outsiders.isdisjoint((span.id, span.parent))
        )
        if is_ours:
            self._outsiders.add(span.id)
        return is_ours

    def part_of(self, row: Record | SkippedRow | RejectedRow) -> LogRow | None:
        if isinstance(row, SkippedRow):
            is_ours = row.charge and (
                row.charge.id in self._charges or row.charge.pointer in self._pointers
            )
            return row if is_ours else None
        if self._has_row(row):
            return row
        return RejectedRow(row.pointer, _WITHHELD) if row.pointer in self._unowned else None

    def _has_row(self, row: Record | RejectedRow) -> bool:
        if row.pointer in self._pointers:
            return True
        if isinstance(row, RejectedRow):
            return False
        if row.status == "reversal" and any(_may_undo(row, record) for record in self._undone):
            return True
        return (row.kind, row.id) in self._records or row.entry in self._entries

    @cached_property
    def _owners(self) -> dict[_Key, set[str]]:
        """Another tracer's span is of the nearest thread above it, or else of those beneath it."""
        spans = (span for span in self._all_spans() if isinstance(span, ForeignSpan))
        links = {(span.trace, span.id): (span.parent, span.thread) for span in spans}
        owners: dict[_Key, set[str]] = defaultdict(set)
        for key, (_, own) in links.items():
            line = list(_upwards(key, links))
            named = [thread for at in line if (thread := links[at][1])]
            owners[key].update(named[:1])
            for at in takewhile(lambda at: not links[at][1], reversed(line)) if own else ():
                owners[at].update(named[:1])
        return owners


def _upwards(key: _Key, links: dict[_Key, tuple[str | None, str | None]]) -> Iterable[_Key]:
    line: dict[_Key, None] = {}
    while key in links and key not in line:
        line[key] = None
        key = (key[0], links[key][0] or "")
    return line


def _may_undo(reversal: Record, record: Record) -> bool:
    is_alike = (reversal.kind, reversal.money) == (record.kind, record.money)
    return is_alike and reversal.subject in (None, record.subject)
