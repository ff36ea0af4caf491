"""The counts and remarks from one batch, in a form that merges across batches and shards."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeVar

from seqtool.errors import plural
from seqtool.formats.base import Remark

LEFT_OUT = "left out"  # The key in `Tally.sums` for the rows that a condition did not keep.


class Aggregate(Protocol):
    def merge(self, later: Self) -> None: ...


Total = TypeVar("Total", bound=Aggregate)


def merged(total: Total, parts: Iterable[Total]) -> Total:
    for part in parts:
        total.merge(part)
    return total


@dataclass
class Tally:
    """The counts behind the summary line that ends a run."""

    rows_read: int = 0
    rows_written: int = 0
    sums: Counter[Any] = field(default_factory=Counter)  # For `Transform.summary_figures`.
    remarks: dict[str, Remark] = field(default_factory=dict)  # By their text.
    facts: set[str] = field(default_factory=set)  # Shown once, however many batches report them.

    def remark(self, text: str, count: int, first: str, noun: str = "row") -> None:
        """Counts towards a sentence such as "3 rows failed (first: a.parquet, row 7)"."""
        known = self.remarks.get(text) or Remark(text, 0, first, noun)
        self.remarks[text] = known._replace(total=known.total + count)

    def merge(self, later: Self) -> None:
        self.rows_read += later.rows_read
        self.rows_written += later.rows_written
        if later.sums:
            self.sums.update(later.sums)
        self.facts |= later.facts
        for remark in later.remarks.values():
            self.remark(*remark)

    def summary_lines(self) -> list[str]:
        remarks = self.remarks.values()
        return [
            *sorted(self.facts),
            *(f"{plural(x.total, x.noun)} {x.text} (first: {x.first})" for x in remarks),
        ]
