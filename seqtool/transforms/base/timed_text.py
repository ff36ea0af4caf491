"""The options shared by the transforms that can write timed text, such as subtitles."""

import math
from dataclasses import dataclass

from seqtool.errors import UsageError, check_count
from seqtool.formats.audio.columns import audio_column
from seqtool.formats.options import ClipOptions, CueOptions, WriteOptions
from seqtool.layouts.columns import find_column
from seqtool.transforms.base.audio_paths import FindingAudio
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.transform import Transform


@dataclass(frozen=True, kw_only=True)
class TimedTextOptions(Transform):
    """The options for timed text.

    id: The column that names each recording when the output is timed text, such as CTM or
        subtitles. Without it, the column `id` is used.
    cue_width: The most characters in a line of subtitles. Without it, 42.
    cue_lines: The most lines in a cue. Without it, 2.
    cue_words: The most words in a cue. Without it, there is no limit.
    highlight: Whether subtitles underline each word while it is spoken.
    audio: The column of recordings for a manifest or clips. Without it, the one that `Infer` read
        is used, or else `audio`, `audio_filepath`, `path` or `file_name`.
    clip_seconds: The length of the longest clip in a manifest or a folder of clips. Without it, 20.
    max_gap: Leaves out each clip that has a word with a larger gap than this.
    """

    id: str | None = None
    cue_width: int | None = None
    cue_lines: int | None = None
    cue_words: int | None = None
    highlight: bool = False
    audio: str | None = None
    clip_seconds: float | None = None
    max_gap: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("cue_width", self.cue_width, least=2)
        check_count("cue_lines", self.cue_lines)
        check_count("cue_words", self.cue_words)
        if self.clip_seconds is not None and not 0 < self.clip_seconds < math.inf:
            raise UsageError(f"no clip lasts {self.clip_seconds} s", "give `clip_seconds=` more")
        if self.max_gap is not None and not self.max_gap >= 0:
            raise UsageError(f"no gap is {self.max_gap}", "give `max_gap=` 0 or more")

    @property
    def cue_options(self) -> CueOptions:
        return CueOptions(self.cue_width, self.cue_lines, self.cue_words, self.highlight)

    def write_options(self) -> WriteOptions:
        return (
            super()
            .write_options()
            ._replace(
                id_column=self.id,
                audio_column=self.audio,
                cues=self.cue_options,
                clips=ClipOptions(self.clip_seconds, self.max_gap),
            )
        )

    def _audio_for_clips(self, context: Context) -> str | None:
        format_ = context.output.format
        return audio_column(context.schema, self.audio) if format_ and format_.has_clips else None

    def timed_inputs(self, context: Context) -> list[str]:
        """The input columns that the output reads, if it is timed text."""
        usual = [*context.output.timed_columns, self._audio_for_clips(context)]
        found = [name for name in context.schema.names if name in usual and name not in self.drop]
        return [find_column(context.schema, self.id, "id").name, *found] if self.id else found

    def checked_plan(self, context: Context) -> Plan:
        format_ = context.output.format
        if self.cue_options != CueOptions() and "cues" not in context.output.timed_columns:
            raise UsageError("only subtitles have cues", "write .srt or .vtt")
        clip_options = self.audio, self.clip_seconds, self.max_gap
        if clip_options != (None, None, None) and not (format_ and format_.has_clips):
            raise UsageError("the output has no clips", "give --format manifest or --format clips")
        plan, audio = super().checked_plan(context), self._audio_for_clips(context)
        return FindingAudio(plan, audio, context) if audio else plan
