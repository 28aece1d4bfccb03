"""The list of commands: the manual has all that they take, and each loads only what it needs."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from twice_audit import AuditError
from twice_audit.cases import RULES
from twice_cli.commands import COMMANDS, app, load

DOCS = Path(__file__).parents[2] / "docs"


def leaves(name, command):
    inner = getattr(command, "commands", {})
    return {f"{name} {word}": each for word, each in inner.items()} or {name: command}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_command_with_its_flags(name):
    table, rest = (DOCS / "command-line.md").read_text().split("## Naming evidence")
    shared = rest.split("\n## ")[0]
    (period,) = re.findall(r"^\[`PERIOD`.*", table, re.MULTILINE)
    for words, command in leaves(name, load(name)).items():
        (row,) = re.findall(rf"^\| `twice {words}[ `].*", table, re.MULTILINE)
        flags = {flag for p in command.params for flag in p.opts if flag.startswith("--")}
        assert (
            flags - set(re.findall(r"--[\w-]+", row.replace("PERIOD", period) + shared)) == set()
        ), words


@pytest.mark.parametrize("case", ["gone", "a.sqlite", "postgresql://localhost/app"])
@pytest.mark.parametrize("words", ["claims", "claims decided --case", "prune", "forget t --case"])
def test_a_refusal_names_the_command_that_has_its_flag(words, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.sqlite").touch()
    error = CliRunner().invoke(app, [*words.split(), case]).exception
    assert isinstance(error, AuditError)
    assert re.search(r"`twice audit.*--checkpoints", str(error))


def test_the_server_names_the_flag_of_the_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = "--port=0", f"--collect-port={taken.getsockname()[1]}"
        error = CliRunner().invoke(app, ["serve", str(tmp_path), *ports]).exception
    assert str(error).endswith("Choose another with --collect-port.")


def test_the_help_cuts_no_summary_short():
    shown = " ".join(CliRunner().invoke(app, ["--help"]).output.split())
    assert [summary for summary in COMMANDS.values() if summary not in shown] == []


def test_the_manual_has_every_rule():
    page = (DOCS / "findings.md").read_text()
    assert [rule for rule in RULES if not re.search(rf"^\|.*`{rule}`", page, re.M)] == []


def test_reading_and_reviewing_load_no_server_graph_or_data_frame():
    modules = ", ".join(f"twice_cli.{name}" for name in ("audit", "show", "review", "report"))
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    heavy = {"starlette", "langgraph", "pandas", "streamlit"}
    assert heavy & set(loaded.decode().split()) == set()


def test_an_audit_loads_the_readers_of_exports_and_bodies_only_when_it_needs_them():
    code = "import sys, twice_cli.audit; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    readers = {"twice_audit._sources.provider_logs", "twice.formats.http"}
    assert readers & set(loaded.decode().split()) == set()
