"""Which code ran: each node's function, and a digest of the graph."""

import functools
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from types import CodeType
from typing import Any

from twice._code import code_of


def node_code(runnable: Any) -> CodeType | None:
    """The app's function behind a node. A subgraph or a chain has none."""
    bound = getattr(runnable, "steps", [runnable])[0]
    return code_of(getattr(bound, "func", None) or getattr(bound, "afunc", None))


def graph_version(nodes: Mapping[str, Any]) -> str:
    """Changes with the graph's nodes, and with the files that define them."""
    codes = ((name, node_code(node.bound)) for name, node in nodes.items())
    return _digest(tuple((name, code.co_filename if code else "") for name, code in codes))


@functools.lru_cache(maxsize=256)
def _digest(files_by_node: tuple[tuple[str, str], ...]) -> str:
    described = sorted((name, _file_digest(file)) for name, file in files_by_node)
    return sha256(repr(described).encode()).hexdigest()[:10]


@functools.cache
def _file_digest(file: str) -> str:
    try:
        return sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return ""
