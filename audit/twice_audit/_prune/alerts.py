"""Taking a forgotten thread out of what the watcher remembers. A pruned thread stays in it."""

from twice_audit._opening import open_index
from twice_audit._prune.job import Job
from twice_audit.model.wording import counted
from twice_audit.news.gravity import Gravity, gravity_of
from twice_audit.news.memory import FOLDER, Memory


def erase(job: Job) -> None:
    memories = [Memory(path) for path in sorted((job.folder / FOLDER).glob("*.jsonl"))]
    if not (job.forgotten and memories):
        return
    thread = job.forgotten.thread
    sent: set[str] = set()
    for memory in memories:
        with memory.path.open("rb") as file:
            memory.read(file)
        sent.update(id for id, told in memory.told.items() if thread in told.threads)
    if sent:
        job.report.steps.append(f"erase {counted(len(sent), 'finding')} from the watcher's memory")
    job.report.left.append("The alerts that were sent about it.")
    if not job.is_real:
        return
    with open_index(job.case) as index:

        def gravity_now(id: str) -> Gravity | None:
            finding = index.finding(id)
            return gravity_of(finding, index) if finding else None

        for memory in memories:
            memory.forget(thread, gravity_now)
