"""Workers whose clocks are wrong."""

import time
from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

import twice


@contextmanager
def clock_off_by(seconds, *, ids=True):
    """For spans and for checkpoints' times. Wrong `ids` also change what LangGraph loads."""

    class Off(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(seconds=seconds)

    class TrueTime:
        time_ns = time.time_ns

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: TrueTime.time_ns() + int(seconds * 1e9))
        patch.setattr("langgraph.pregel._checkpoint.datetime", Off)
        if ids:
            patch.setattr("langgraph.checkpoint.base.id._last_v6_timestamp", None)
        else:
            patch.setattr("langgraph.checkpoint.base.id.time", TrueTime)
        yield


@contextmanager
def worker(bench, seconds, *, ids=True):
    """With a journal of its own."""
    twice.uninstrument()
    with clock_off_by(seconds, ids=ids):
        bench.instrument()
        yield
