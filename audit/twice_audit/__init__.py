"""Audit LangGraph runs: what ran twice, why, and what it cost."""

from importlib import import_module
from typing import TYPE_CHECKING

from twice_audit.model.errors import AuditError

__all__ = ["Audit", "AuditError", "Drill", "audit", "drill"]

if TYPE_CHECKING:
    from twice_audit._api import Audit, audit
    from twice_audit._drill import drill
    from twice_audit.model.drill import Drill
else:
    _HOMES = {"Audit": "_api", "audit": "_api", "drill": "_drill", "Drill": "model.drill"}

    def __getattr__(name: str) -> object:
        """On first use: a drill loads the whole recorder, which an audit's processes never need."""
        if name not in _HOMES:
            raise AttributeError(f"module 'twice_audit' has no attribute {name!r}")
        return getattr(import_module(f"twice_audit.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
