"""Audit LangGraph runs: what ran twice, why, and what it cost."""

from twice_audit._api import Audit, audit
from twice_audit._drill import drill
from twice_audit.model.drill import Drill
from twice_audit.model.errors import AuditError

__all__ = ["Audit", "AuditError", "Drill", "audit", "drill"]
