"""The options and the plan of `Infer`."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.acoustic.model_files import find_model
from seqtool.acoustic.pieces import PIECE_SECONDS, Piece, Recording, pieces
from seqtool.arrays import Array, offsets_of
from seqtool.arrow import sizing
from seqtool.arrow.lists import lists_of
from seqtool.errors import (
    DataError,
    Fault,
    SeqtoolError,
    UsageError,
    check_count,
    quoted_list,
    refuse_rows,
)
from seqtool.formats.options import ReadOptions
from seqtool.kernels.pool import parse_device
from seqtool.layouts.layout import Result
from seqtool.storage.local import LocalPath
from seqtool.storage.location import FileInfo
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.bad_rows import GoodRows, on_good_rows
from seqtool.transforms.base.column_plan import BatchResults, ResultsPlan
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.transform import KernelTransform
from seqtool.transforms.infer.audio_column import AudioColumn

_EXTRA = ("transformers", "torch", "soundfile", "soxr")


@dataclass(frozen=True, kw_only=True)
class Infer(KernelTransform):
    """Adds `logits`: the output of a Hugging Face CTC model for each row's recording. The column's
    metadata records the model's tokens, blank and frame length, for the CTC transforms to use.

    model: The model's folder, or its name on the Hugging Face hub.
    audio: The column of recordings: paths, or Hugging Face's records of `bytes` and `path`. Without
        it, the first of `audio`, `audio_filepath`, `path` and `file_name` is used.
    language: The code of the language, for a model with an adapter for each, such as MMS.
    channel: The audio channel to use, counted from 0. Without it, the channels are averaged.
    """

    model: str | os.PathLike[str]
    audio: str | None = None
    language: str | None = None
    channel: int | None = None
    kernel: ClassVar[None] = None  # type: ignore[misc]  # No option: PyTorch picks its kernels.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("channel", self.channel, least=0)
        if not isinstance(self.model, str | os.PathLike):
            raise UsageError(f"model must be a name or a folder, not {self.model!r}")
        if self.language is not None and not re.fullmatch(r"[\w-]+", self.language):
            raise UsageError(f"{self.language!r} is no language's code")
        if self.device is not None:
            parse_device(self.device)

    def read_options(self) -> ReadOptions:
        return super().read_options()._replace(wants_audio=True)

    def side_inputs(self) -> Mapping[str, SideInput]:
        if missing := [name for name in _EXTRA if not find_spec(name)]:
            raise SeqtoolError(
                f"running a model needs {', '.join(missing)}",
                "install seqtool with its extra `infer`",
            )
        return {"model": find_model(os.fspath(self.model), self.language)}

    def stamps_of_files_named_in(self, table: Input) -> list[object]:
        column = AudioColumn(table.schema, self.audio)
        table.allow_second_pass()
        return [
            info if isinstance(info := LocalPath(recording.content).look(), FileInfo) else None
            for source_batch in table.read_batches([column.name, *column.times])
            for recording in column.recordings(source_batch.batch, source_batch.source)
            if recording and isinstance(recording.content, str)
        ]

    def plan(self, context: Context) -> Plan:
        return _Inference(self, context)


class _WorkItem(NamedTuple):
    """A unit of work: a piece of a recording, which is later replaced by its logits or an error."""

    recording: Recording
    value: Piece | Array | DataError


def _bundles(
    items: Iterator[_WorkItem | SourceBatch], rate: int
) -> Iterator[list[_WorkItem | SourceBatch]]:
    """Groups the items into tasks of similar size, as threads that finish early await the
    oldest."""
    bundle: list[_WorkItem | SourceBatch] = []
    total = 0.0
    for item in items:
        seconds = 0.1  # So that rows without audio fill a bundle too.
        if isinstance(item, _WorkItem) and isinstance(item.value, Piece):
            seconds = len(item.value.samples) / rate
        if bundle and total + seconds > PIECE_SECONDS + 1:
            yield bundle
            bundle, total = [], 0
        bundle.append(item)
        total += seconds
    yield bundle


class _Inference(ResultsPlan):
    """The threads work on pieces rather than batches, so that one long recording uses them all."""

    def __init__(self, options: Infer, context: Context) -> None:
        self._options, self._column = options, AudioColumn(context.schema, options.audio)
        from seqtool.acoustic.loading import load_model  # It takes seconds, and needs the extra.

        device = options.device or os.environ.get("SEQTOOL_DEVICE") or "cpu"
        model = context.side_inputs["model"].load(load_model, options.language, device)
        self._network, self._own_metadata = model.network, model.metadata.own_metadata()
        self.growth = sizing.BATCH_BYTES  # One row per batch: a short path may be hours of work.
        column = self._column
        self.set_up_output(options, context, [], required=[column.name], also_reads=column.times)
        self.notices = notices = []
        if model.language and not options.language:
            notices.append(f"running the model for {model.language!r} (see `language=`)")
        if column.times:
            notices.append(f"taking only a part of each file, by {quoted_list(column.times)}")

    def _logits(self, parts: list[Array], lengths: list[int]) -> Result:
        frames = np.concatenate([np.zeros((0, self._network.classes), np.float32), *parts])
        return Result(
            self._options.as_ or "logits", lists_of(frames, offsets_of(lengths)), self._own_metadata
        )

    def empty_results(self, schema: pa.Schema) -> Sequence[Result]:
        return [self._logits([], [])]

    def _outcome(
        self, done: Mapping[Recording, list[Any]], source_batch: SourceBatch, batch: pa.RecordBatch
    ) -> BatchResults:
        recordings = list(filter(None, self._column.recordings(batch, source_batch.source)))
        faults = {}
        for row, recording in enumerate(recordings):
            # The last error is the reader's, if there is one, and may be the cause of the others.
            for error in (part for part in done[recording] if isinstance(part, DataError)):
                is_named = source_batch.row_sources or isinstance(recording.content, bytes)
                name = "" if is_named else f"{recording.content!r}: "
                faults[row] = Fault(name + error.reason, error.remedy)
        refuse_rows(faults, faults.__getitem__, self._column.name)

        parts = [part for recording in recordings for part in done[recording]]
        lengths = [sum(map(len, done[recording])) for recording in recordings]
        return BatchResults([self._logits(parts, lengths)])

    def _work_items(
        self, source_batches: Iterator[SourceBatch]
    ) -> Iterator[_WorkItem | SourceBatch]:
        """Yields the pieces of each batch's recordings, and then the batch itself."""
        from seqtool.acoustic.recordings import read_samples

        rate, stride = self._network.rate, self._network.stride
        for source_batch in source_batches:
            recordings = self._column.recordings(source_batch.batch, source_batch.source)
            wanted = (
                each for row, each in enumerate(recordings) if row not in source_batch.bad_rows
            )
            for recording in dict.fromkeys(filter(None, wanted)):
                samples = read_samples(recording, rate, self._options.channel)
                try:
                    for piece in pieces(samples, rate, stride):
                        yield _WorkItem(recording, piece)
                except DataError as error:
                    yield _WorkItem(recording, error)
            yield source_batch

    def _run_item(self, item: _WorkItem | SourceBatch) -> _WorkItem | SourceBatch:
        if isinstance(item, SourceBatch) or not isinstance(item.value, Piece):
            return item
        try:
            return item._replace(value=self._network.logits(item.value.samples)[item.value.kept])
        except DataError as error:
            return item._replace(value=error)

    def outcomes(
        self, table: Input, reads: list[str]
    ) -> Iterator[tuple[SourceBatch, GoodRows[BatchResults]]]:
        from seqtool.acoustic.network import one_thread_each

        done: dict[Recording, list[Any]] = {}
        bundles = _bundles(
            self._work_items(table.read_batches(reads, self.growth)), self._network.rate
        )
        finished = table.map(lambda bundle: list(map(self._run_item, bundle)), bundles)
        with one_thread_each():
            for item in chain.from_iterable(finished):
                if isinstance(item, _WorkItem):
                    done.setdefault(item.recording, []).append(item.value)
                    continue
                outcome = partial(self._outcome, done, item)
                attempt = on_good_rows(outcome, item, self.reads, self._required, self._stop)
                done.clear()
                yield item, attempt
