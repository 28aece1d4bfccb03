"""docs/guide.md, run as it is written."""

import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.bench import chain
from twice_samples.client import RequestRefused

GUIDE = (Path(__file__).parents[1] / "docs" / "guide.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


@pytest.mark.parametrize(
    ("drill", "status"), [(0, 1), (1, 1), (2, 0)], ids=["unguarded", "--guard", "guarded"]
)
def test_each_drill_prints_what_the_guide_shows(tmp_path, drill, status):
    (tmp_path / "desk.py").write_text("\n\n".join(blocks("python")))
    command, *shown = blocks("console")[drill].splitlines()
    arguments = [sys.executable, "-m", "twice_cli", *shlex.split(command)[2:]]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert [line for line in done.stdout.splitlines() if line in shown] == shown


def test_a_thread_id_key_pays_again_in_a_second_thread(bench):
    def execute(state):
        bench.pay("return-99", key=f"refund:{state['item']}")

    for thread in ("first", "t"):
        bench.invoke(chain(execute), {"item": thread}, thread)
    assert bench.paid("return-99") == 2
    assert "duplicate-effect" in bench.audit().rules


def test_a_thread_id_key_loses_a_second_refund(bench):
    def execute(state):
        with suppress(RequestRefused):
            bench.pay(state["item"], key="refund:t")

    for item in ("return-98", "return-99"):
        bench.invoke(chain(execute), {"item": item})
    assert bench.paid("return-99") == 0
    assert "key-collision" in bench.audit().rules
