"""What a command tells the readers and the writers. Each format uses the fields that concern it."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple


class CsvOptions(NamedTuple):
    """The user's CSV and TSV options. The reader infers any that is None."""

    separator: str | None = None
    header: int | None = None  # The header's line number, or 0 if there is no header.
    quotes: bool | None = None
    escapes: bool = False

    @property
    def describes_a_table(self) -> bool:
        """Whether these options imply that a text file is a table, and not plain lines."""
        return self.separator is not None or self.header is not None


class NamedCompanions(NamedTuple):
    """The values of `--offsets` and `--lengths`: a column's name, "none", or None if not given."""

    offsets: str | None
    lengths: str | None


class ReadOptions(NamedTuple):
    threads: int | None = None  # None for all cores.
    # Whether audio files are rows, as for `infer`. Otherwise they are refused.
    wants_audio: bool = False

    # For text files:
    in_place: bool = False  # The file will be replaced, so no number may be rounded.
    csv: CsvOptions = CsvOptions()
    text_columns: Collection[str] = ()  # These stay text, even if every cell is a number.
    never_null_columns: Collection[str] = ()  # In these, an empty cell is empty text.
    # If this is set, lines of "id text" are read as the columns `id` and this one.
    kaldi_text_column: str | None = None

    # For files of arrays. This is None if the command has no such options.
    companions: NamedCompanions | None = None
    # For a padded .npz file that does not store these two settings.
    axis_order: str | None = None
    padding_side: str | None = None


class CueOptions(NamedTuple):
    """The user's limits for a cue of subtitles. None is the usual limit."""

    width: int | None = None
    lines: int | None = None
    words: int | None = None
    highlight: bool = False


class ClipOptions(NamedTuple):
    """The user's limits for a training clip."""

    seconds: float | None = None
    max_gap: float | None = None


class WriteOptions(NamedTuple):
    compact: bool = False
    csv_escapes: bool = False
    result_columns: Collection[str] = ()  # The columns that the command has computed.
    shows_everything: bool = False  # Whether a terminal gets every row and column, as for totals.
    id_column: str | None = None  # The column that names each recording in timed text.
    audio_column: str | None = None
    cues: CueOptions = CueOptions()
    clips: ClipOptions = ClipOptions()
    map: Callable[..., Iterator[Any]] = map  # An ordered map on the run's threads.
