"""Recording what leaves the app. A channel is one way out, such as HTTP or mail.

A channel is a module or a package here, with a line in CHANNELS. It supplies:

- `install(patches)`, which wraps each of its clients once the app has imported it;
- a subclass of `Request`, which names the channel and the faults that the drill may ask of it.

Its wrapper begins a request before a byte leaves, acts out `request.fault` in the client's own
types, and ends the request when the outcome is known, which may be as late as a commit. A channel
that is carried by another sends inside `unrecorded()`. celery.py is the shortest example.
"""

from twice._capture import celery, http, mail, mcp, redis, sql, threads, unread
from twice._patches import Patches

CHANNELS = (http, mail, sql, mcp, redis, celery)


def install(patches: Patches) -> None:
    for channel in CHANNELS:
        channel.install(patches)
    threads.install(patches)
    unread.install(patches)
