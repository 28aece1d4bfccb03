"""`twice collect` and `twice run --forward`, as their users call them."""

import sys

import pytest

from tests.collect.collecting import Command, batch, contents, span, twice
from twice_audit import AuditError
from twice_audit._collect.server import Server

APP = """
import multiprocessing, twice

def pay(order):
    with twice.effect("refund", order):
        pass

pay("parent")
child = multiprocessing.get_context("fork").Process(target=pay, args=("child",))
child.start()
child.join()
"""


def test_an_unedited_app_and_its_child_are_forwarded_and_the_token_is_kept(token, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    collector = Command(tmp_path / "central")
    collector.start()
    try:
        app = twice("run", "--forward", collector.url, "--", sys.executable, "app.py", cwd=tmp_path)
        assert (app.communicate(), app.returncode) == (("", ""), 0)
        assert collector.post(batch(span(1))).status == 401
        collector.process.terminate()
        assert collector.process.wait(30) == 0
    finally:
        _, log = collector.stop()
    assert len(collector.files()) == 2
    assert collector.files("[!.]*") == contents(tmp_path / ".twice/journal")
    assert log == "From 127.0.0.1: 401 Send `Authorization: Bearer TOKEN`.\n"
    assert token not in collector.greeting + repr(collector.files())


def test_run_refuses_an_address_with_a_password_and_does_not_repeat_it(tmp_path):
    app = twice("run", "--forward", "http://me:hunter2@127.0.0.1", "--", "true", cwd=tmp_path)
    _, message = app.communicate()
    assert app.returncode == 2
    assert "TWICE_COLLECT_TOKEN" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("host", "cause"), [("0.0.0.0", "TWICE_COLLECT_TOKEN"), ("::", "TOKEN"), ("hub", "IP address")]
)
def test_with_no_token_it_will_not_listen_beyond_loopback(tmp_path, host, cause):
    with pytest.raises(AuditError, match=cause):
        Server(tmp_path / "case", host, 0)
    assert not (tmp_path / "case").exists()


def test_a_port_or_a_case_that_is_taken_is_refused(collector, tmp_path):
    with pytest.raises(AuditError, match="already in use"):
        Server(tmp_path / "other", "127.0.0.1", collector.port)
    with pytest.raises(AuditError, match="Another collector"):
        Server(collector.case, "127.0.0.1", 0)
    (tmp_path / "file").touch()
    with pytest.raises(AuditError, match="cannot be written"):
        Server(tmp_path / "file", "127.0.0.1", 0)
