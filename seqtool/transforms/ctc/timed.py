"""The options shared by the CTC transforms that give times, and so can write timed text."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from seqtool.errors import UsageError
from seqtool.layouts.model_metadata import ModelMetadata
from seqtool.transforms.base.plan import Context
from seqtool.transforms.base.timed_text import TimedTextOptions
from seqtool.transforms.ctc.alignment_columns import FrameClock
from seqtool.transforms.ctc.frames import FrameOptions


@dataclass(frozen=True, kw_only=True)
class TimedOptions(FrameOptions, TimedTextOptions):
    """The options of the transforms that give times.

    frame_ms: The length of a frame in milliseconds, which adds times in seconds to those in frames.
        Without it, the length that `Infer` recorded is used, if there is one.
    peaks: Whether a word lasts only from its first label's frame to its last label's. Otherwise its
        times reach to where its sound starts and ends, if the length of a frame is known.
    """

    frame_ms: float | None = None
    peaks: bool = False

    def for_output(self, context: Context, results: Collection[str]) -> Self:
        """Checks the options against the output, and returns them. For timed text, they keep only
        the id and the input columns that the format reads, except any that are named in
        `results`."""
        if self.frame_ms is not None and not 0 < self.frame_ms < math.inf:
            raise UsageError(f"no frame lasts {self.frame_ms} ms", "`frame_ms=` must be positive")
        format_ = context.output.format
        if format_ is None or not format_.reads:
            if self.id is not None:
                raise UsageError("the output is a table", "give `keep=` instead of `id=`")
            return self
        if self.on_error == "null":
            reason = f"{format_.name} has no place for a bad row's cause"
            raise UsageError(reason, "with `on_error='null'`, write a table, and `Cat()` that")
        kept = [name for name in self.timed_inputs(context) if name not in results]
        if self.keep and format_.names_by_first_column:
            kept = [*filter(None, [self.id]), self.keep[0]]
        return replace(self, keep=kept, drop=())

    def clock(self, model: ModelMetadata | None) -> FrameClock | None:
        frame_ms = self.frame_ms or (model and model.frame_ms)
        return FrameClock(frame_ms, (model and model.offset_ms) or 0) if frame_ms else None
