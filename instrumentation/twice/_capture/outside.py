"""Noticing a write outside any node that a worker may be making for one.

A job that is handed over in a list or an `asyncio.Queue` takes no span along. But the worker's loop
holds it while it writes, and it has an id from the graph's input.
"""

import dataclasses
import sys
import time
from collections.abc import Iterator

from twice import _spans
from twice._capture.callers import callers, is_bookkeeping
from twice._capture.request import is_muted, unrecorded
from twice._capture.threads import may_run_for_ever
from twice._code import app_location, is_the_apps
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.http.content import digest
from twice.formats.inference.fields import is_random, safe_fields, short_digest
from twice.formats.inference.inputs import DATE

# For so many seconds after an invocation, a worker may still be at its jobs.
_LONGEST_WAIT = 5
_LARGEST_JOB = 64


@never_raises
def notice_outside(channel: str) -> None:
    """Call before a write that adds each time, where there is no node."""
    if not (sink := _spans.recorder) or not sink.lately or is_muted():
        return
    ended = sink.lately[-1][0].ended
    if not sink.running and ended and time.monotonic() - ended > _LONGEST_WAIT:
        return
    thread, task = _spans.worker()
    lately = sink.lately.copy()
    # What runs the graph may keep books of its own on it.
    if any(by == (thread, task) or (by[0] == thread and not task) for _, by in lately):
        return
    if not (jobs := list(_jobs())) or is_bookkeeping():
        return
    for invocation, _ in reversed(lately):
        given = invocation.attributes.get(names.INPUT_IDS)
        ids = {id[1:] for id in given if id[0] != DATE} if isinstance(given, tuple) else set()
        if job := next((job for job in jobs if not ids.isdisjoint(map(short_digest, job))), None):
            lasting = (x for x in job if not is_random(x) or short_digest(x) in ids)
            described = {
                names.CHANNEL: "outside",
                names.CLIENT: channel,
                names.CONTENT: digest(("", value) for value in lasting),
                **app_location(sys._getframe(), None),
            }
            with unrecorded():
                Span(sink, "unread", "unread outside", described, parent=invocation).end("finished")
            return


def _jobs() -> Iterator[list[str]]:
    """The values of each piece of plain data that the app's innermost endless loop holds."""
    for frame in callers():
        if is_the_apps(frame.f_code.co_filename) and may_run_for_ever(frame.f_code):
            for held in list(frame.f_locals.values()):
                is_small = isinstance(held, dict | tuple) and len(held) <= _LARGEST_JOB
                if is_small or isinstance(held, str | int) or dataclasses.is_dataclass(held):
                    fields = safe_fields({"args": held}) or ()
                    yield [field.partition("=")[2] for field in fields]
            return
