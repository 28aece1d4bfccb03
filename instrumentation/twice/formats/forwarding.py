"""What a forwarder and `twice collect` agree on. docs/collect.md describes the route."""

import os
import re
from typing import Literal

ROUTE = "/v1/journals/"
TOKEN_VARIABLE = "TWICE_COLLECT_TOKEN"
# How `twice run --forward` tells the processes that it starts.
RUN_VARIABLE = "TWICE_RUN_FORWARD"
# A forwarder with nothing to send still reports this often, so that its death shows.
HEARTBEAT_SECONDS = 2

# Of a file, once a batch is added: more is waiting, that is all so far, or that is all for good.
Progress = Literal["behind", "current", "ended"]

# The names that can be sent. A journal's begins with the time.
JOURNAL_NAME = re.compile(r"\d[\w-]{0,99}\.jsonl", re.ASCII)
LOSS_NAME = re.compile(r"\w[\w-]{0,99}\.\d{1,18}\.lost", re.ASCII)


def token() -> str | None:
    """Only ever from the environment: a command line can be read by every user of the machine."""
    value = os.getenv(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch("[!-~]*", value):
        raise ValueError(f"{TOKEN_VARIABLE} must be printable ASCII with no spaces")
    return value or None
