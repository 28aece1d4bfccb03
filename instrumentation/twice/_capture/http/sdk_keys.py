"""Keys that an SDK makes up for one call. On the wire they look like any other key."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from twice._patches import Args, Keywords, Patches
from twice._spans import never_raises

# Those of the latest call. An SDK sends in the thread or task that called it.
made_up: ContextVar[tuple[str, ...]] = ContextVar("twice_sdk_keys", default=())


def install(patches: Patches) -> None:
    patches.on_import("stripe._api_requestor", {"_APIRequestor.request_headers": _stripe_headers})
    patches.on_import("botocore.client", {"BaseClient._emit_api_params": _botocore_parameters})


def _stripe_headers(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    headers = wrapped(*args, **keywords)
    _note_stripe_key(headers, (*args, *keywords.values()))
    return headers


@never_raises
def _note_stripe_key(headers: Mapping[str, str], arguments: Args) -> None:
    key = headers.get("Idempotency-Key")
    given = any(isinstance(item, Mapping) and item.get("idempotency_key") for item in arguments)
    made_up.set((key,) if key and not given else ())


def _botocore_parameters(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    missing = _missing_tokens(*args, **keywords) or ()
    parameters = wrapped(*args, **keywords)
    made_up.set(tuple(parameters[name] for name in missing if name in parameters))
    return parameters


@never_raises
def _missing_tokens(api_params: Any, operation_model: Any, *_: Any, **__: Any) -> list[str]:
    return [name for name in operation_model.idempotent_members if name not in api_params]
