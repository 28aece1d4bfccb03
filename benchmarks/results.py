"""The rows of the table that the benchmarks print."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    twice: str
    beside: str = ""
    figure: float = 0
    # How the figure is written, such as "{:.1f} times as fast".
    form: str = ""
    required: float | None = None
    aim: float | None = None
    more_is_better: bool = False

    def meets(self, target: float | None) -> bool:
        if target is None:
            return True
        return self.figure >= target if self.more_is_better else self.figure <= target

    def cells(self) -> list[str]:
        targets = (
            "" if target is None else f"{target:g}: {'met' if self.meets(target) else '**missed**'}"
            for target in (self.required, self.aim)
        )
        return [self.work, self.twice, self.beside, self.form.format(self.figure), *targets]


def table(rows: Iterable[Row]) -> str:
    header = ["Work", "Twice", "Beside", "Result", "Required", "Aim"]
    lines = [header, ["---"] * len(header), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
