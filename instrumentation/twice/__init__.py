"""Record what a LangGraph app runs and sends, for Twice to audit."""

from twice._effects import effect
from twice._ledger import Ledger, OutcomeUnknown
from twice._lifecycle import instrument, uninstrument
from twice._patches import UnsupportedLangGraph

__all__ = [
    "Ledger",
    "OutcomeUnknown",
    "UnsupportedLangGraph",
    "effect",
    "instrument",
    "uninstrument",
]
