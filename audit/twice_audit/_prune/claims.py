"""Taking pruned and forgotten threads' claims, with their answers, out of the guard's ledger."""

from twice_audit._claims import ledger_in
from twice_audit._prune.job import Job
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import counted


def erase(job: Job) -> None:
    if not (threads := [job.thread] if job.thread else list(job.gone)):
        return
    try:
        with ledger_in(job.case) as claims:
            count = claims.erase(threads, is_real=job.is_real)
    except AuditError as error:
        job.could_not(f"{error}. Run this again.")
        return
    if count:
        job.report.steps.append(f"erase {counted(count, 'claim')} of the guard's, and any answers")
        job.report.consequences.append("The guard would let a re-run send those requests again.")
