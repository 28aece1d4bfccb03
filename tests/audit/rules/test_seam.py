"""A rule is one file and one line in one list."""

import re
from pathlib import Path

import pytest

from twice_audit._rules import RULES

ROOT = Path(__file__).parents[3]
FOLDER = ROOT / "audit/twice_audit/_rules"
NAME = re.compile(rf"(?<![\w-])({'|'.join(RULES)})(?![\w-])")


def test_only_a_rules_own_file_spells_its_name():
    spelt = {
        (path, name)
        for package in ("audit", "cli", "dashboard", "instrumentation")
        for path in (ROOT / package).rglob("*")
        if path.suffix in (".py", ".html", ".css", ".js") or path.parent.name == "templates"
        for name in NAME.findall(path.read_text())
    }
    assert spelt == {(FOLDER / f"{name.replace('-', '_')}.py", name) for name in RULES}


def test_every_rule_is_listed():
    defined = {path.stem for path in FOLDER.glob("*.py") if "\nRULE = " in path.read_text()}
    assert defined == {name.replace("-", "_") for name in RULES}


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_rule_says_what_exercises_it_if_it_finds_something_to_fix(rule):
    assert bool(rule.exercised_by) == (rule.nature in ("harm", "weakness"))
