"""What a run counts, in a form that merges across batches and files."""

from collections import Counter
from dataclasses import dataclass, field

from seqtool.errors import plural


@dataclass
class Tally:
    rows_read: int = 0
    rows_written: int = 0
    # Sums that a command turns into figures of its own.
    sums: Counter[str] = field(default_factory=Counter)
    # How many rows each remark is true of, and where and why for the first.
    remarks: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, str] = field(default_factory=dict)

    def remark(self, text: str, count: int, first: str) -> None:
        self.remarks[text] += count
        self.firsts.setdefault(text, first)

    def add(self, later: "Tally") -> None:
        self.rows_read += later.rows_read
        self.rows_written += later.rows_written
        self.sums.update(later.sums)
        for text, count in later.remarks.items():
            self.remark(text, count, later.firsts[text])

    def sentences(self) -> list[str]:
        return [
            f"{plural(count, 'row')} {text} (first: {self.firsts[text]})"
            for text, count in self.remarks.items()
        ]
