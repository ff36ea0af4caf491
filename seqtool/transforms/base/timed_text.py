"""The options shared by the transforms that can write timed text, such as subtitles."""

from dataclasses import dataclass

from seqtool.errors import UsageError, check_count
from seqtool.formats.options import CueOptions, WriteOptions
from seqtool.transforms.base.plan import Context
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
    """

    id: str | None = None
    cue_width: int | None = None
    cue_lines: int | None = None
    cue_words: int | None = None
    highlight: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("cue_width", self.cue_width, least=2)
        check_count("cue_lines", self.cue_lines)
        check_count("cue_words", self.cue_words)

    @property
    def cue_options(self) -> CueOptions:
        return CueOptions(self.cue_width, self.cue_lines, self.cue_words, self.highlight)

    def write_options(self) -> WriteOptions:
        return super().write_options()._replace(id_column=self.id, cues=self.cue_options)

    def refuse_unused_cue_options(self, context: Context) -> None:
        if self.cue_options != CueOptions() and "cues" not in context.output.timed_columns:
            raise UsageError("only subtitles have cues", "write .srt or .vtt")
