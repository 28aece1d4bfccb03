"""`twice run`, on apps that have never heard of Twice."""

import os
import signal
import subprocess
import sys
import venv
from textwrap import dedent

import pytest

from tests.instrumentation.capture.wire import Journal
from twice.formats import attributes as names

RUN = "import sys, pathlib, twice._run as r; sys.exit(r.run(sys.argv[1:], pathlib.Path('journal')))"


@pytest.fixture
def run(tmp_path):
    def run(*command, app="", **environment):
        (tmp_path / "app.py").write_text(dedent(app))
        return subprocess.run(
            [sys.executable, "-c", RUN, *(command or (sys.executable, "app.py"))],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


def test_a_graph_killed_right_after_a_call_has_the_calls_end(run, server, tmp_path):
    app = f"""
        import os, signal, requests
        from langgraph.func import entrypoint

        @entrypoint()
        def pay(order):
            requests.post("{server.url}/refunds")
            os.kill(os.getpid(), signal.SIGKILL)

        pay.invoke(7)
    """
    done = run(app=app)
    assert (done.returncode, done.stderr) == (-signal.SIGKILL, "")
    journal = Journal(tmp_path / "journal")
    (execution,) = journal.records("execution")
    columns = (names.PARENT, names.PROVIDER_ID, names.CODE_LINE)
    assert journal.column(*columns) == [(execution[names.ID], "re_1", 7)]


def test_children_are_recorded_and_load_nothing_that_they_do_not_use(run, server, tmp_path):
    app = f"""
        import multiprocessing, subprocess, sys

        def send(name):
            assert not {{"langgraph", "http.client", "requests", "smtplib"}} & set(sys.modules)
            from urllib.request import urlopen
            urlopen("{server.url}/" + name, b"x").read()

        if __name__ == "__main__":
            for way in ("spawn", "fork"):
                child = multiprocessing.get_context(way).Process(target=send, args=(way,))
                child.start()
                child.join()
            code = f"import os, app; os.chdir('..'); app.send('shell')"
            subprocess.run(["sh", "-c", '"$0" -c "$1"', sys.executable, code])
            sys.exit(7)
    """
    done = run(app=app)
    assert (done.returncode, done.stderr) == (7, "")
    assert sorted(Journal(tmp_path / "journal").column(names.PATH)) == ["/fork", "/shell", "/spawn"]


def test_the_apps_own_sitecustomize_still_runs(run, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("print('customized'); mark = 7")
    done = run(app="import sitecustomize; print(sitecustomize.mark)", PYTHONPATH="own")
    # Once for `twice run` itself, and once for the app.
    assert (done.stdout, done.stderr) == ("customized\ncustomized\n7\n", "")


def test_a_script_that_replaces_pythonpath_is_still_recorded(run, server, tmp_path):
    app = f"from urllib.request import urlopen; urlopen('{server.url}/orders', b'x')"
    done = run("env", "PYTHONPATH=.", sys.executable, "app.py", app=app)
    assert (done.returncode, done.stderr) == (0, "")
    assert Journal(tmp_path / "journal").column(names.OUTCOME) == ["applied"]


def test_a_signal_reaches_the_command(tmp_path):
    command = [sys.executable, "-c", RUN, "sh", "-c", "trap 'exit 9' TERM; echo; read line"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(10) == 9


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "no-such-program was not found"),
        (["app.py"], "try `twice run -- python app.py`"),
        ([sys.executable, "-X", "utf8", "-uI", "app.py"], "-I option keeps Twice from loading"),
    ],
)
def test_a_command_that_cannot_be_recorded_is_refused_in_one_line(run, command, message):
    done = run(*command)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert message in line


def test_a_journal_that_cannot_be_written_is_refused_before_the_app_starts(run, tmp_path):
    (tmp_path / "journal").touch()
    done = run(app="print('ran')")
    assert (done.returncode, done.stdout) == (2, "")
    assert "the journal cannot be written in journal" in done.stderr


def test_a_python_without_twice_is_stopped_unless_it_is_only_a_tool(run, tmp_path):
    venv.create(tmp_path / "bare")
    python = str(tmp_path / "bare/bin/python")
    done = run(python, "app.py", app="print('ran')")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{python} cannot import Twice" in done.stderr
    done = run("sh", "-c", f"{python} app.py; true", app="print('ran')")
    assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n", "")


def test_an_unsupported_langgraph_stops_the_command_and_leaves_a_gap_for_a_child(run, tmp_path):
    (tmp_path / "langgraph/pregel").mkdir(parents=True)
    (tmp_path / "langgraph/__init__.py").touch()
    (tmp_path / "langgraph/pregel/__init__.py").touch()
    app = "import langgraph.pregel; print('ran')"
    done = run(app=app)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Twice cannot record langgraph" in done.stderr
    done = run("sh", "-c", f"{sys.executable} app.py; true", app=app)
    assert (done.stdout, "Twice cannot record langgraph" in done.stderr) == ("ran\n", True)
    assert len(list((tmp_path / "journal").glob("*.lost"))) == 1
