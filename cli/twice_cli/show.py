"""`twice show`."""

from typing import Annotated

import typer

from twice_cli import evidence


def show(
    thread: Annotated[str, typer.Argument(help="The thread's id.")],
    case: evidence.CaseOption = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """Tell one thread's story: its findings, timeline, effects and checkpoints."""
    from twice_audit.cases import read_reviews
    from twice_cli.terminal.state import print_state
    from twice_cli.terminal.thread import print_thread
    from twice_report.saved_state import saved_state

    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found) as index:
        report = index.thread(thread)
        print_thread(report, read_reviews(found, index))
        if report.run.history.checkpoints:
            with saved_state(found, index, report.run.history) as state:
                print_state(state, report.run.history)
