"""Getting the guard's errors to the app, through SDKs that wrap whatever a transport raises."""

import sys
from typing import Any

from twice._ledger import OutcomeUnknown
from twice._patches import Args, Keywords, Patches
from twice.formats.claims import LedgerUnavailable

_DEEPEST = 20


def install(patches: Patches) -> None:
    """So that the node's own `except` sees them. Other SDKs' are unwrapped as they leave it."""
    patches.on_import(
        "stripe._http_client",
        {
            "HTTPClient._request_with_retries_internal": _unwrapping,
            "HTTPClient._request_with_retries_internal_async": _unwrapping_async,
        },
    )
    patches.on_import("botocore.client", {"BaseClient._make_api_call": _unwrapping})


def unwrap(error: BaseException) -> None:
    """Raise the guard's error, if a library has put it inside this one."""
    inner: BaseException | None = error
    for _ in range(_DEEPEST):
        if isinstance(inner, OutcomeUnknown | LedgerUnavailable) and inner is not error:
            raise inner from None
        if isinstance(inner, ExceptionGroup) and len(inner.exceptions) == 1:
            inner = inner.exceptions[0]
        elif inner and _is_a_librarys(inner):
            inner = inner.__cause__ or inner.__context__


def _is_a_librarys(error: BaseException) -> bool:
    """What the app raises in its place, or an `interrupt()`, is the app's own decision."""
    module = type(error).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return "-packages" in file and not module.startswith(("langgraph", "langchain"))


def _unwrapping(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    try:
        return wrapped(*args, **keywords)
    except Exception as error:
        unwrap(error)
        raise


async def _unwrapping_async(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    try:
        return await wrapped(*args, **keywords)
    except Exception as error:
        unwrap(error)
        raise
