"""The lab: two requests, four faults, guards off and on, each recorded and then audited."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import get_args

from msgspec import Struct

from twice_audit._case import find_case
from twice_audit._opening import open_index
from twice_audit._records.findings import Verdict
from twice_samples.desk_runs import record_desk
from twice_samples.refund_desk import Risk
from twice_samples.traffic import REFUND_17, REFUND_99, Fault

_TICKETS = {ticket.risk: ticket for ticket in (REFUND_17, REFUND_99)}


class LabRow(Struct, frozen=True):
    request: Risk
    fault: Fault
    guards: bool
    notices: int
    refunds: int
    checkpoints: int
    invocations: int
    verdict: Verdict


def run_trial(folder: Path, request: Risk, fault: Fault, guards: bool) -> Path:
    """Record one combination as a new case in `folder`, and return that."""
    record_desk(folder, [replace(_TICKETS[request], fault=fault)], guards=guards)
    return folder


def run_lab(folder: Path) -> list[LabRow]:
    """Record each combination as a case under `folder`, and count from its evidence."""
    combinations = product(get_args(Risk), get_args(Fault), (False, True))
    return [_row(folder, *combination) for combination in combinations]


def _row(folder: Path, request: Risk, fault: Fault, guards: bool) -> LabRow:
    name = f"{request}-{fault}-{'guarded' if guards else 'unguarded'}"
    case = run_trial(folder / name, request, fault, guards)
    with open_index(find_case(case)) as index:
        report = index.thread(_TICKETS[request].thread)

    def delivered(kind: str) -> int:
        return sum(effect.delivered.min for effect in report.effects if effect.kind == kind)

    return LabRow(
        request=request,
        fault=fault,
        guards=guards,
        notices=delivered("notice"),
        refunds=delivered("refund"),
        checkpoints=len(report.run.history.checkpoints),
        invocations=len(report.run.invocations),
        verdict=report.verdict,
    )
