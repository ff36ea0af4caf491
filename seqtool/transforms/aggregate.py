"""What is learnt of one batch, in a form that merges across batches and shards."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeVar

from seqtool.errors import plural

LEFT_OUT = "left out"  # Among a tally's sums: the rows that a condition did not keep.


class Aggregate(Protocol):
    def merge(self, later: Self) -> None: ...


Total = TypeVar("Total", bound=Aggregate)


def merged(total: Total, parts: Iterable[Total]) -> Total:
    for part in parts:
        total.merge(part)
    return total


@dataclass
class Tally:
    """Counts, such as those of a run's summary."""

    rows_read: int = 0
    rows_written: int = 0
    sums: Counter[Any] = field(default_factory=Counter)
    # How many rows each remark is true of, and where and why for the first.
    remarks: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, str] = field(default_factory=dict)
    nouns: dict[str, str] = field(default_factory=dict)  # What each remark counts.

    def remark(self, text: str, count: int, first: str, noun: str = "row") -> None:
        self.nouns[text] = noun
        self.remarks[text] += count
        self.firsts.setdefault(text, first)

    def merge(self, later: Self) -> None:
        self.rows_read += later.rows_read
        self.rows_written += later.rows_written
        self.sums.update(later.sums)
        for text, count in later.remarks.items():
            self.remark(text, count, later.firsts[text], later.nouns[text])

    def sentences(self) -> list[str]:
        return [
            f"{plural(count, self.nouns[text])} {text} (first: {self.firsts[text]})"
            for text, count in self.remarks.items()
        ]
