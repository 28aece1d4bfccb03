"""The guard: the one part of Twice that changes what an app does. docs/guard.md has its rules.

works.py says which attempts are the same work, likeness.py which of their writes are the same
request, calls.py what the app's code shows of that, and tickets.py what becomes of each. The
channels in `_capture` act that out.
"""
