"""What an `interrupt()` asks about, in fields that are safe to keep."""

from collections.abc import Mapping

from twice.formats.inference.choice import infer
from twice.formats.inference.fields import FRESH, safe_fields
from twice.formats.inference.sentences import figures_in

_LONGEST_TEXT = 4000


def question_fields(question: object) -> tuple[str, ...]:
    """As `safe_fields` gives them. A sentence with one amount in it has that as `amount`."""
    fields = safe_fields(question if isinstance(question, Mapping) else {"question": question})
    kept = tuple(field for field in fields or () if field.partition("=")[2][:1] != FRESH)
    if infer(kept).amount:
        return kept
    parts = question.values() if isinstance(question, Mapping) else [question]
    texts = (part[:_LONGEST_TEXT] for part in parts if isinstance(part, str))
    figures = {figure for text in texts for figure in figures_in(text).values()}
    return (*kept, f"amount={figures.pop()}") if len(figures) == 1 else kept
