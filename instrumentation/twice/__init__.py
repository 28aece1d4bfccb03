"""Record what a LangGraph app runs and sends, for Twice to audit."""

from importlib import import_module
from typing import TYPE_CHECKING

# Both distributions take their version from here.
__version__ = "0.2.0"

__all__ = [
    "Ledger",
    "LedgerUnavailable",
    "OutcomeUnknown",
    "UnsupportedLangGraph",
    "effect",
    "instrument",
    "uninstrument",
]

if TYPE_CHECKING:
    from twice._effects import effect
    from twice._ledger import Ledger, OutcomeUnknown
    from twice._lifecycle import instrument, uninstrument
    from twice._patches import UnsupportedLangGraph
    from twice.formats.claims import LedgerUnavailable
else:

    def __getattr__(name: str) -> object:
        """The recorder loads on first use: the `twice` command and the audit need none of it."""
        if name not in __all__:
            raise AttributeError(f"module 'twice' has no attribute {name!r}")
        for module in ("_effects", "_ledger", "_lifecycle", "_patches", "formats.claims"):
            found = vars(import_module(f"twice.{module}"))
            globals().update({public: found[public] for public in __all__ if public in found})
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
