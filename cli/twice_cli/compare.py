"""`twice compare`."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from twice_cli import evidence

if TYPE_CHECKING:
    from twice_audit.cases import Case


def compare(
    thread: Annotated[
        str | None,
        typer.Argument(metavar="[THREAD]", help="Leave it out to compare by rule."),
    ] = None,
    other_thread: Annotated[
        str | None, typer.Argument(metavar="[OTHER_THREAD]", help="[default: THREAD]")
    ] = None,
    case: evidence.CaseOption = None,
    other_case: Annotated[
        str | None, typer.Option(metavar="CASE", help="The other side's.  [default: the same]")
    ] = None,
    version: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the threads of this code version.")
    ] = None,
    other_version: Annotated[
        str | None, typer.Option(metavar="NAME", help="The same, for the other side.")
    ] = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Compare two threads step by step, or two cases or code versions by rule.

    The first side is taken as before a change, and the other as after it. The flags that name
    evidence do not apply to --other-case.
    """
    from twice_audit.cases import Choice, Group, Side, names, rule_counts_of
    from twice_audit.model.errors import AuditError
    from twice_cli.terminal.compare import print_rules, print_threads
    from twice_cli.terminal.progress import progress_display

    if thread is not None and (version, other_version) != (None, None):
        raise AuditError("Compare threads or code versions, not both. Leave out one or the other.")
    other_thread = thread if other_thread is None else other_thread
    parts = (version, other_version) if thread is None else (thread, other_thread)
    first = evidence.named_case(case, checkpoints, spans, provider_logs)
    second = first if other_case is None else evidence.named_case(other_case)
    if first == second and (parts[0] == parts[1] or None in parts):
        raise AuditError(
            "There is nothing to compare with. Name two threads, or --other-case, "
            "or both --version and --other-version."
        )
    one, other = names(*map(Choice, _case_names(first, second), parts))
    with ExitStack() as opened:
        ours = opened.enter_context(evidence.audited(first))
        theirs = ours if first == second else opened.enter_context(evidence.audited(second))
        if thread is not None and other_thread is not None:
            sides = []
            for name, found, index, id in (
                (one, first, ours, thread),
                (other, second, theirs, other_thread),
            ):
                try:
                    sides.append(Side(name, index.thread(id)))
                except AuditError as error:
                    raise AuditError(f"{found.folder or found.name}: {error}") from error
            print_threads(*sides)
        else:
            with progress_display() as progress:
                before = Group(one, rule_counts_of(ours, version, progress))
                after = Group(other, rule_counts_of(theirs, other_version, progress))
            print_rules(before, after)


def _case_names(first: "Case", second: "Case") -> tuple[str, str]:
    """Two apps' cases may both be called `.twice`."""
    if first.name == second.name and first != second:
        return "the first case", "the other case"
    return first.name, second.name
