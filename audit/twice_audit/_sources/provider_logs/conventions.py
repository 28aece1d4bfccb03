"""Values that read two ways, such as 03/04/2026 and 1.234, and what settles them."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Generic, TypeVar

from twice_audit._sources.provider_logs.tables import Row, Table, quoted
from twice_audit.model.errors import AuditError, Question

Value = TypeVar("Value")


class Column(Generic[Value]):
    """A column whose values follow one convention, which a setting or its other rows reveal.

    `readings` gives what a cell means under each convention that fits it.
    """

    def __init__(
        self,
        table: Table,
        name: str,
        readings: Callable[[str], Mapping[str, Value]],
        *,
        holds: str,
        show: Callable[[Value], str],
        setting: str,
        stated: str | None,
    ) -> None:
        self._table = table
        self._name = name
        self._readings = readings
        self._holds = holds
        self._show = show
        self._setting = setting
        self._stated = stated

    def read(self, row: Row, usual: str | None = None) -> Value:
        """Raises ValueError if the cell is damaged. `usual` applies if no row says otherwise."""
        cell = row.cells.get(self._name, "")
        readings = self._readings(cell)
        if not readings:
            raise ValueError(f"{quoted(cell)} under {self._name} is not {self._holds}")
        values = set(readings.values())
        if len(values) == 1:
            return values.pop()
        conventions = {self._stated} if self._stated else self._shown_by_rows
        if len(conventions) == 1:
            return readings[next(iter(conventions))]
        if usual and not conventions:
            return readings[usual]
        why = "the other rows disagree" if conventions else "no other row settles it"
        raise self.question(row, why)

    def question(self, row: Row, why: str) -> AuditError:
        cell = row.cells[self._name]
        answers = {way: self._show(value) for way, value in self._readings(cell).items()}
        path, either = str(self._table.path), " or ".join(answers.values())
        text = f"{path}, row {row.number}: {quoted(cell)} could be {either}, and {why}."
        return AuditError(
            f"{text} Set `{self._setting}` in twice.toml.",
            question=Question(path, self._setting, text, answers),
        )

    @property
    def has_asked(self) -> bool:
        """Whether other rows have been asked how to read a cell."""
        return "_shown_by_rows" in vars(self)

    @cached_property
    def _shown_by_rows(self) -> set[str]:
        # A pass of its own, made only when needed, so that no row has to wait in memory.
        cells = (row.cells.get(self._name, "") for row in self._table.rows() if not row.damage)
        return {next(iter(fits)) for fits in map(self._readings, cells) if len(fits) == 1}
