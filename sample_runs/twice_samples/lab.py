"""The lab: two requests, five faults, guards off and on, each recorded and then audited."""

import sys
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec import Struct

from twice_audit.cases import find_case, open_case
from twice_audit.model.findings import Verdict
from twice_samples.desk_runs import record_desk
from twice_samples.traffic import REFUND_17, REFUND_99, Fault
from twice_samples.trials import GUARDED_SETUPS, SETUPS, Setup, Trial

_TICKETS = {str(ticket.risk): ticket for ticket in (REFUND_17, REFUND_99)}


class LabRow(Struct, frozen=True):
    request: str
    fault: str
    guards: bool
    notices: int
    refunds: int
    checkpoints: int
    invocations: int
    verdict: Verdict


def run_trial(folder: Path, setup: Setup) -> Trial:
    """Record one combination as a new case under `folder`, and audit it."""
    way = "guard" if setup.guard else "guarded" if setup.guards else "unguarded"
    case = folder / f"{setup.request}-{setup.fault}-{way}"
    ticket = replace(_TICKETS[setup.request], fault=msgspec.convert(setup.fault, Fault))
    provider = record_desk(case, [ticket], guards=setup.guards, guard=setup.guard)
    with open_case(find_case(case)) as index:
        return Trial(setup, index.thread(ticket.thread), tuple(provider.received))


def run_lab(folder: Path, *, guard: bool = False) -> list[LabRow]:
    """Every combination, counted from its evidence. With `guard`, those with guards off."""
    return [_row(run_trial(folder, setup)) for setup in (GUARDED_SETUPS if guard else SETUPS)]


def _row(trial: Trial) -> LabRow:
    return LabRow(
        request=trial.setup.request,
        fault=trial.setup.fault,
        guards=trial.setup.guards,
        notices=trial.delivered("notice"),
        refunds=trial.delivered("refund"),
        checkpoints=trial.report.summary.checkpoints,
        invocations=trial.report.summary.invocations,
        verdict=trial.report.verdict,
    )


# The other end of `trials.run_apart`.
if __name__ == "__main__":
    asked = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=list[Setup])
    trials = [run_trial(Path(sys.argv[1]), setup) for setup in asked]
    sys.stdout.buffer.write(msgspec.msgpack.encode(trials))
