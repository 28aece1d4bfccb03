"""`twice verify`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from twice_audit.actions import verify_pack
from twice_audit.model.packs import Verification
from twice_audit.model.wording import counted, listed
from twice_cli.terminal import console, plain, progress_display
from twice_report.documents.pack import REPORTS, versions
from twice_report.findings import stated

_MOST_DIFFERENCES = 50
_PROVES = (
    "What this proves: the pack agrees with itself in all the above. If the digest is one that you "
    "kept elsewhere when the pack was made, nothing in it has changed since."
)
_DOES_NOT = (
    "What it does not prove: who made the pack or when, that the reviewers are who they say, or "
    "that the evidence was true and complete when it was packed. Nothing is signed, so anyone can "
    "alter a pack and work out its digests and chains afresh. Only a digest kept elsewhere shows "
    "that."
)
_SIGNED = (
    "What this proves: the holder of that key made the pack, and nothing in it has changed since."
    "\n\nWhat it does not prove: when it was made, that the reviewers are who they say, or that "
    "the evidence was true and complete when it was packed."
)
_ANY_KEY = (
    "Anyone can make a key and sign. To check who made this pack, get their public key another "
    "way and give it as --signer."
)
_OTHER_SOFTWARE = (
    "Its files match the manifest and its chains hold. Other software made it (Twice {}; this is "
    "{}), whose rules may differ. To tell that from an edit, verify it with the versions that "
    "manifest.json lists."
)


def verify(
    file: Annotated[str, typer.Argument(help="A pack: the .zip, or the folder that it unzips to.")],
    signer: Annotated[
        str | None, typer.Option(metavar="PUBLIC_KEY", help="The key that must have signed it.")
    ] = None,
) -> None:
    """Exits with 0 if all agrees, 1 if something differs, and 2 if the pack cannot be read."""
    with progress_display() as progress:
        verification = verify_pack(Path(file).expanduser(), REPORTS, progress, signer)
    print_verification(verification)
    raise typer.Exit(1 if verification.differences else 0)


def print_verification(verification: Verification) -> None:
    out, manifest, differences = console(), verification.manifest, verification.differences
    scope = listed((*manifest.chosen, *manifest.linked)) or "all threads"
    scope += f"; {manifest.period}" if manifest.period else ""
    out.print(plain(f"A pack of {manifest.case} ({scope}), made {stated(manifest.made)}."))
    if differences:
        out.print(f"Not verified: {counted(len(differences), 'difference')}.", style="bold red")
    else:
        _print_checks(out, verification)
    for line in differences[:_MOST_DIFFERENCES]:
        out.print(plain(f"  {line}"), soft_wrap=True)
    if more := len(differences[_MOST_DIFFERENCES:]):
        out.print(f"  ... and {more:,} more.")
    made_by = manifest.versions.get("twice", "an unknown release")
    if verification.disagreements and not verification.damage and manifest.versions != versions():
        out.print(plain(_OTHER_SOFTWARE.format(made_by, versions()["twice"])))
    out.print()
    for name, digest in verification.digests.items():
        out.print(plain(f"SHA-256 of {name}: {digest}"), soft_wrap=True)
    if differences:
        return
    if verification.is_signer_known:
        out.print(f"\n{_SIGNED}")
    else:
        out.print(f"\n{_PROVES}\n\n{_ANY_KEY if verification.signed_by else _DOES_NOT}")


def _print_checks(out: Console, verification: Verification) -> None:
    manifest, journals = verification.manifest, verification.journals
    read, withheld = sum(j.read for j in journals), sum(j.withheld for j in journals)
    lines = [
        f"{counted(len(manifest.files), 'file')} match the manifest.",
        f"No hash chain breaks in {counted(read, 'line')} of journal."
        if journals
        else "It has no journal, and so no hash chain.",
        "A new audit, as of the time of packing, comes to the same conclusions.",
        "Its reports, written again, are the same."
        if verification.has_checked_reports
        else "Its reports and wording were not compared with the evidence: that takes the "
        "versions that manifest.json lists.",
    ]
    if manifest.is_of_first_release:
        lines.append(
            "That audit left out what Twice 0.1 did not check: whether its recorder and the "
            "checkpointer could show every write. `twice audit` on the pack checks that too."
        )
    if verification.signed_by:
        whose = "the one given" if verification.is_signer_known else "which was not checked"
        lines.append(f"It is signed by the key {verification.signed_by}, {whose}.")
    if manifest.is_masked:
        lines.append("It is masked. Only the original evidence can show what was.")
    if withheld:
        lines.append(
            f"It withholds {counted(withheld, 'line')} as other threads' or unreadable. "
            "Only the original journal can show that they were."
        )
    out.print("Verified.", style="bold green")
    for line in (*lines, *manifest.departures[:_MOST_DIFFERENCES]):
        out.print(plain(f"  {line}"), soft_wrap=True)
