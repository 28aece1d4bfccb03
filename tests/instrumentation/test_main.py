"""The `twice` script, with all of Twice and with the recorder alone."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import twice
from twice import _main
from twice.formats.otlp import encode

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["twice", *arguments])
        return _main.main(), "".join(capsys.readouterr())

    return call


def test_the_recorder_alone_says_what_to_install(script, monkeypatch):
    monkeypatch.setitem(sys.modules, "twice_cli", None)
    assert script("--version") == (0, f"twice {twice.__version__}\n")
    status, said = script("audit", "--format=json")
    assert status == 2
    assert "`twice audit` is not installed" in said
    assert "pip install PATH_OF_THIS_CLONE" in said
    assert script("--help")[0] == 0


def test_a_recorder_of_another_release_over_the_whole_is_refused(script, monkeypatch, tmp_path):
    (tmp_path / "twice-0.0.9.dist-info").mkdir()
    monkeypatch.setattr(_main, "__file__", str(tmp_path / "twice" / "_main.py"))
    status, said = script("audit")
    assert status == 2
    assert "the rest of Twice is 0.0.9" in said


@pytest.mark.parametrize(
    ("options", "journal"),
    [([], ".twice/journal"), (["--journal", "j", "--"], "j"), (["--journal=j", "--"], "j")],
)
@pytest.mark.parametrize(
    "script", [["-m", "twice_cli"], ["-c", "from twice._main import main; exit(main())"]]
)
def test_run_leaves_the_commands_own_options_alone(script, options, journal, tmp_path):
    command = ["sh", "-c", 'echo "$TWICE_RUN_JOURNAL" "$@"', "sh", "--help", "--", "--journal"]
    arguments = [sys.executable, *script, "run", *options, *command]
    printed = subprocess.check_output(arguments, cwd=tmp_path, text=True)
    assert printed == f"{tmp_path / journal} --help -- --journal\n"


def test_help_loads_neither_the_recorder_nor_the_audit():
    code = "import sys, twice._main, twice_cli.commands; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"twice._spans", "twice_audit", "opentelemetry", "streamlit"}


def test_the_whole_needs_what_the_recorder_needs():
    whole, recorder = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "instrumentation")
    )
    needs = {*recorder["dependencies"], *recorder["optional-dependencies"]["postgres"]}
    assert needs <= set(whole["dependencies"])
    assert recorder["requires-python"] == whole["requires-python"]


def test_a_subclass_of_text_is_recorded_as_text():
    name = type("Name", (str,), {})("refund")
    assert json.loads(encode({"node": name})[1][1:])["value"] == {"stringValue": "refund"}
