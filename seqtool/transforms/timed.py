"""What the transforms share that give times, and so can write timed text."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from seqtool.errors import UsageError
from seqtool.formats import FORMATS
from seqtool.layouts.columns import find_column
from seqtool.transforms.base import Context
from seqtool.transforms.ctc import FrameOptions


def timed_columns(context: Context) -> Collection[str]:
    """Those that the output's format reads. None, if it is a table."""
    return FORMATS[context.output_format or "arrow"].reads


@dataclass(frozen=True, kw_only=True)
class TimedOptions(FrameOptions):
    frame_ms: float | None = None
    id: str | None = None

    @property
    def format_options(self) -> Mapping[str, Any]:
        return {**super().format_options, "id": self.id}

    def for_output(self, context: Context, results: Collection[str]) -> tuple[Self, Context]:
        """For timed text, with only the input's columns that it reads, and none of `results`."""
        if self.frame_ms is not None and not 0 < self.frame_ms < math.inf:
            raise UsageError(f"no frame lasts {self.frame_ms} ms", "`frame_ms=` must be positive")
        reads = timed_columns(context)
        if not reads:
            if self.id is not None:
                raise UsageError("the output is a table", "give `keep=` instead of `id=`")
            return self, context
        if self.on_error == "null":
            reason = f"{context.output_format} has no place for a bad row's cause"
            raise UsageError(reason, "with `on_error='null'`, write a table, and `Cat()` that")
        if self.id is not None:
            find_column(context.schema, self.id, "id")
        kept = [name for name in reads if name in context.schema.names and name not in results]
        if self.keep and context.output_format == "ctm":
            kept = list(self.keep[:1])  # Without an id, its first column names the recording.
        options = replace(self, keep=[*filter(None, [self.id]), *kept], drop=())
        return options, context._replace(in_path=())
