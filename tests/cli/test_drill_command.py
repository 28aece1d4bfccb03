import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

APP = """
import os
from langgraph.graph import START, StateGraph
import twice
from {package}subjects import SUBJECT

print("imported")

def pay(state):
    print("paying")
    os.write(1, b"past Python's streams")
    if state["pay"]:
        with twice.effect("refund", SUBJECT):
            pass

def build(checkpointer):
    return StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(checkpointer)
"""


@pytest.fixture
def twice_drill(tmp_path):
    for folder, package in ((tmp_path, ""), (tmp_path / "shop", ".")):
        folder.mkdir(exist_ok=True)
        (folder / "app.py").write_text(APP.format(package=package))
        (folder / "subjects.py").write_text(r"SUBJECT = '[red]7\x1b[2J'")
    (tmp_path / "shop" / "__init__.py").touch()
    (tmp_path / "broken.py").write_text("\nimport no_such_module")

    def run(*arguments):
        command = [sys.executable, "-P", "-m", "twice_cli", "drill", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_apps_prints_stay_out_of_the_json(twice_drill):
    done = twice_drill("shop/app.py:build", "--input", '{"pay": true}', "--format", "json")
    document = json.loads(done.stdout)
    assert (done.returncode, document["format"], document["verdict"]) == (1, 1, "failed")
    reached = {"none": 1, "refused": 1, "503": 1, "response-lost": 2, "killed": 2, "redelivered": 2}
    assert [effect["reached"] for effect in document["effects"]] == [reached]
    assert "It cannot block" in done.stderr


def test_a_failure_has_its_node_line_and_fix_and_a_subject_stays_text(twice_drill):
    printed = twice_drill("app.py:build", "--input", '{"pay": true}').stdout
    for part in ("duplicate  pay  app.py:13", "Fix: Send a key", "twice dashboard .twice/drills/"):
        assert part in printed
    assert "[red]7" in printed
    assert "\x1b" not in printed


def test_junit_has_a_case_for_each_effect_and_fault(twice_drill):
    flags = "--format junit --guard --durability exit --skip 503 --skip redelivered"
    done = twice_drill("app.py:build", "--input", '{"pay": true}', *flags.split())
    cases = ElementTree.fromstring(done.stdout).iter("testcase")
    assert {case.get("name"): [each.tag for each in case] for case in cases} == {
        **{fault: [] for fault in ("none", "refused")},
        **{fault: ["failure"] for fault in ("response-lost", "killed")},
        **{fault: ["skipped"] for fault in ("503", "redelivered", "landed-late")},
        "conclusive": ["system-out"],
    }
    assert (done.returncode, 'durability="exit", under the guard' in done.stdout) == (1, True)


def test_no_effect_exits_with_3(twice_drill):
    done = twice_drill("app.py:build", "--input", '{"pay": false}')
    assert (done.returncode, done.stdout[:19]) == (3, "No effect was found")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("app.py:build --input {pay}", "--input is not JSON"),
        ("app.py:build --input {} --resume approved", "--resume is not JSON"),
        ("app.py:build --input {} --timeout nan", "The time limit must be"),
        ("app.py:biuld --input {}", "app.py has no function biuld"),
        ("app.py:build --input {} --reset clear", "app.py has no function clear"),
        ("broken.py:build --input {}", "broken.py:2."),
    ],
)
def test_a_wrong_call_exits_with_2(twice_drill, arguments, message):
    done = twice_drill(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr.splitlines()[-1]
