"""Sending messages to one target, in a process of its own.

Its standard output is the target's memory, locked. It outlives a watcher that is killed, so a
message that went out is written down, and the next watcher waits for that.
"""

import json
import logging
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, OverflowMode
from apprise.conversion import convert_between

# An answer that is given up on leaves a message in doubt, so Apprise's 4 s is too soon.
_ANSWER_SECONDS = 30
# These draw Markdown in what Apprise takes for plain text.
_ALWAYS_MARKDOWN = ("Discord", "Guilded", "Mattermost", "Zulip")


class Message(NamedTuple):
    title: str
    body: str
    tone: str
    # What the memory gains once it is delivered.
    line: str


def service_at(url: str) -> NotifyBase | None:
    # What Apprise logs of a URL that it cannot use may hold a secret.
    logging.getLogger("apprise").propagate = False
    asset = AppriseAsset(interpret_emojis=False, interpret_escapes=False, async_mode=False)
    try:
        service = Apprise.instantiate(url, asset=asset)
    except ValueError:
        return None
    if service and "rto=" not in url:
        service.socket_read_timeout = _ANSWER_SECONDS
    # A message that is refused for its length would be refused for ever.
    if service and "overflow=" not in url:
        service.overflow_mode = OverflowMode.TRUNCATE
    return service


def send(url: str, messages: list[Message], memory: BinaryIO) -> list[str]:
    """Why each was not delivered; empty for one that was."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        # A command line would show the URL to every user.
        input=json.dumps([url, messages]).encode(),
        stdout=memory,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    with suppress(ValueError):
        return list(json.loads(done.stderr.rpartition(b"\n")[2]))
    return [f"The process that sends ended with status {done.returncode}."] * len(messages)


def deliver(service: NotifyBase, url: str, message: Message) -> str:
    said: list[str] = []
    body, form = message.body, NotifyFormat.TEXT
    if str(service.service_name) in _ALWAYS_MARKDOWN and service.resolve_format(form) == form:
        body = convert_between(form, NotifyFormat.MARKDOWN, body)  # type: ignore[no-untyped-call]
    if Apprise(service).notify(
        body,
        message.title,
        message.tone,
        form,
        log_callback=lambda entry, _: said.append(entry.message),
        log_level=logging.WARNING,
    ):
        return ""
    reason = " ".join(said) or "It was refused."
    parts = re.findall(r"[^/:@?&=#]{4,}", f"{url}/{unquote(url)}".partition("://")[2])
    for part in sorted(parts, key=len, reverse=True):
        reason = reason.replace(part, "...")
    return reason


def _main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    memory = os.dup(1)
    os.dup2(2, 1)
    url, messages = json.load(sys.stdin)
    service, reasons = service_at(url), []
    assert service
    for message in map(Message._make, messages):
        reasons.append(deliver(service, url, message))
        if not reasons[-1]:
            # With a full disk the watcher still remembers, for as long as it runs.
            with suppress(OSError):
                os.write(memory, message.line.encode())
                os.fsync(memory)
    sys.stdout.flush()
    os.write(2, b"\n" + json.dumps(reasons).encode())


if __name__ == "__main__":
    _main()
