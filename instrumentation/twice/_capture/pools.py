"""Keeping what a node hands to a `ThreadPoolExecutor` with that node.

Only Twice's own span goes along. To copy the whole context would change what the app's code sees.
"""

from collections.abc import Callable
from typing import Any

from twice import _spans
from twice._capture.request import is_muted
from twice._patches import Args, Keywords, Patches

_MODULE = "concurrent.futures.thread"


def install(patches: Patches) -> None:
    patches.on_import(_MODULE, {"ThreadPoolExecutor.submit": _submit})


def _submit(wrapped: Any, pool: Any, args: Args, keywords: Keywords) -> Any:
    # A subclass may carry the context itself, as LangChain's does, or pickle what it is given.
    span = _spans.innermost() if type(pool).__module__ == _MODULE and args else None
    if not span or is_muted():
        return wrapped(*args, **keywords)
    return wrapped(_on_behalf_of, span, *args, **keywords)


def _on_behalf_of(span: _spans.Span, work: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    token = _spans.lender.set(span)
    try:
        return work(*args, **named)
    finally:
        _spans.lender.reset(token)
