"""Every kind of report, listed once."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from twice_audit.model.errors import AuditError
from twice_audit.model.packs import Signer
from twice_report.documents import draft, pack, page, workpaper
from twice_report.documents.contents import Contents


class Kind(NamedTuple):
    title: str
    about: str
    mime: str
    # It may return what its reader should be told.
    write: Callable[[Contents, BinaryIO], list[str] | None]


KINDS = {
    ".html": Kind(
        "Report",
        "One file that opens offline and prints: conclusion, bridge, lists and findings.",
        "text/html",
        page.write,
    ),
    ".xlsx": Kind(
        "Workpaper",
        "Every finding, effect, request and review as rows, with real numbers and dates.",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        workpaper.write,
    ),
    ".md": Kind(
        "Post-incident draft",
        "Impact, timeline, trigger, root cause, near misses and actions, in Markdown.",
        "text/markdown",
        draft.write,
    ),
    ".zip": Kind(
        "Evidence pack",
        "The other three and the evidence, for `twice verify`.",
        "application/zip",
        pack.write,
    ),
}


def kind_of(path: Path, *, masked: bool = True, key: Signer | None = None) -> Kind:
    kind = KINDS.get(path.suffix.lower())
    if kind is None:
        raise AuditError(f"{path} names no kind of report. End it in one of {', '.join(KINDS)}.")
    if kind.write is pack.write:
        return kind._replace(write=partial(pack.write, masked=masked, key=key))
    if not masked:
        raise AuditError("Only a pack (.zip) can be unmasked. Leave --unmasked out.")
    if key:
        raise AuditError("Only a pack can be signed, and it holds the reports. End --out in .zip.")
    return kind
