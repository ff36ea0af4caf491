"""The plan of `Infer`. Its threads work on pieces, so that one long recording uses them all."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.acoustic.engines import Settings, load_network, needs_export
from seqtool.acoustic.model_files import name_of
from seqtool.acoustic.pieces import Piece, pieces
from seqtool.arrays import Array, offsets_of
from seqtool.arrow import sizing
from seqtool.arrow.buffers import from_numpy
from seqtool.arrow.lists import lists_of
from seqtool.errors import DataError, Fault, errors_from, quoted_list, refuse_rows
from seqtool.formats.audio.columns import AudioColumns, Recording
from seqtool.formats.audio.decoding import Decoder
from seqtool.layouts.layout import Result
from seqtool.parallel import Workers
from seqtool.transforms.base.audio_paths import with_paths
from seqtool.transforms.base.bad_rows import GoodRows, on_good_rows
from seqtool.transforms.base.column_plan import BatchResults, ResultsPlan
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.plan import Context
from seqtool.transforms.base.transform import KernelTransform

# While one thread works on a long piece, each other one may finish this many pieces and rows.
_ITEMS_AHEAD = 32


class _WorkItem(NamedTuple):
    """A piece of a recording, which is later replaced by its logits or an error."""

    recording: Recording
    value: Piece | Array | DataError
    seconds: float | None = None  # Roughly the length of the whole recording.


def _unless_a_pipe(path: str) -> str | None:
    """The copy of a pipe ends with this process, and in another its path would be another file."""
    return None if path.startswith("/dev/fd/") else path


class Inference(ResultsPlan):
    def __init__(
        self,
        options: KernelTransform,
        context: Context,
        columns: AudioColumns,
        settings: Settings,
        channel: int | None,
        blank: int | None,
    ) -> None:
        self._name, self._columns, self._channel = options.as_ or "logits", columns, channel
        self._listener, files = context.listener, context.side_inputs["model"]
        if needs_export(files, settings):
            self._listener.say("preparing the model for OpenVINO, which is done only once")
        self._network = files.load(load_network, settings)
        self._model = model = self._network.description
        with errors_from(name_of(files)):
            self._own_metadata = model.metadata(blank).own_metadata()
        self.growth = sizing.BATCH_BYTES  # One row per batch: a short path may be hours of work.

        self.set_up_output(
            options,
            context._replace(schema=columns.marked(context.schema, channel is not None)),
            [],
            may_replace=["channel"],
            required=[columns.name],
            also_reads=columns.parts,
        )
        self.notices = notices = [*self._network.notices]
        if model.language and not settings.language:
            notices.append(f"running the model for {model.language!r} (see `language=`)")
        if columns.parts:
            notices.append(f"taking only a part of each file, by {quoted_list(columns.parts)}")

    def _results(self, parts: list[Array], lengths: list[int]) -> list[Result]:
        frames = np.concatenate([np.zeros((0, len(self._model.tokens)), np.float32), *parts])
        results = [Result(self._name, lists_of(frames, offsets_of(lengths)), self._own_metadata)]
        if self._channel is not None:  # So that clips and reports have the same sound.
            results.append(Result("channel", from_numpy(np.full(len(lengths), self._channel))))
        return results

    def empty_results(self, schema: pa.Schema) -> Sequence[Result]:
        return self._results([], [])

    def _recordings(self, batch: pa.RecordBatch) -> list[Recording | None]:
        chosen: dict[str, Any] = {} if self._channel is None else {"channel": self._channel}
        return [each and each._replace(**chosen) for each in self._columns.recordings(batch)]

    def _seconds(self, frames: int) -> float:
        return frames * self._model.stride / self._model.rate

    def _outcome(
        self, done: Mapping[Recording, list[Any]], source_batch: SourceBatch, batch: pa.RecordBatch
    ) -> BatchResults:
        recordings = list(filter(None, self._recordings(batch)))
        faults = {}
        for row, recording in enumerate(recordings):
            # The last error is the reader's, if there is one, and may be the cause of the others.
            for error in (part for part in done[recording] if isinstance(part, DataError)):
                reason = error.reason if source_batch.row_sources else recording.named(error.reason)
                faults[row] = Fault(reason, error.remedy)
        refuse_rows(faults, faults.__getitem__, self._columns.name)

        parts = [part for recording in recordings for part in done[recording]]
        lengths = [sum(map(len, done[recording])) for recording in recordings]
        sums = Counter(audio_ms=round(1000 * self._seconds(sum(lengths))))
        return BatchResults(self._results(parts, lengths), sums=sums)

    def _work_items(self, batches: Iterator[SourceBatch]) -> Iterator[_WorkItem | SourceBatch]:
        """Yields the pieces of each batch's recordings, and then the batch itself."""
        rate, stride = self._model.rate, self._model.stride
        with closing(Decoder()) as decoder:
            for source_batch in batches:
                recordings = enumerate(self._recordings(source_batch.batch))
                wanted = (each for row, each in recordings if row not in source_batch.bad_rows)
                for recording in dict.fromkeys(filter(None, wanted)):
                    try:
                        with decoder.read(recording, rate) as sound:
                            for piece in pieces(sound.blocks, rate, stride):
                                yield _WorkItem(recording, piece, sound.seconds)
                    except DataError as error:
                        yield _WorkItem(recording, error)
                yield source_batch

    def _run_item(self, item: _WorkItem | SourceBatch) -> _WorkItem | SourceBatch:
        if isinstance(item, SourceBatch) or not isinstance(item.value, Piece):
            return item
        try:
            logits = self._network.logits(item.value.samples)[item.value.kept]
        except DataError as error:
            return item._replace(value=error)
        seconds = self._seconds(len(logits))
        self._listener.advance_audio(seconds, seconds / item.seconds if item.seconds else 0)
        return item._replace(value=logits)

    def outcomes(
        self, table: Input, reads: list[str]
    ) -> Iterator[tuple[SourceBatch, GoodRows[BatchResults]]]:
        done: dict[Recording, list[Any]] = {}
        items = self._work_items(table.read_batches(reads, self.growth))
        workers = Workers(self._threads, ahead=_ITEMS_AHEAD * self._threads)
        self._listener.advance_audio(0, 0)
        with self._network.running(), closing(workers):
            for item in workers.map(self._run_item, items):
                if isinstance(item, _WorkItem):
                    done.setdefault(item.recording, []).append(item.value)
                    continue
                outcome = partial(self._outcome, done, item)
                attempt = on_good_rows(outcome, item, self.reads, self._required, self._stop)
                done.clear()
                yield with_paths(item, self._columns.name, _unless_a_pipe), attempt
