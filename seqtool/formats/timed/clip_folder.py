"""A folder of clips as WAV files, with a metadata.jsonl for Hugging Face's `audiofolder`."""

import io
import wave
from types import SimpleNamespace
from typing import cast

import numpy as np
import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.audio.columns import require_extra
from seqtool.formats.base import Sink
from seqtool.formats.options import WriteOptions
from seqtool.formats.timed.manifest import ClipRecord, ClipsWriter, RowOfClips, write_lines
from seqtool.storage.recording_folder import ClipFolder

_FULL_SCALE = 1 << 15


class ClipFolderWriter(ClipsWriter):
    """Clips are numbered, since `audiofolder` would take the "test" in an id for a split."""

    product, draws_at_the_end = "a folder of clips", True

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        require_extra("audio", "writing clips")
        from seqtool.formats.audio.decoding import Decoder

        self._decoder, self._count, self._metadata = Decoder(), 0, io.BytesIO()
        fields = {"file_name": pa.string(), "duration": pa.float64()}
        held = SimpleNamespace(write=self._metadata.write, is_terminal=False, is_pipe=False)
        self._lines = self.lines_writer(cast(Sink, held), fields)

    def _as_wav(self, record: ClipRecord) -> tuple[bytes, float]:
        """The file, and its length in seconds."""
        if isinstance(record.sound.content, str):
            cast(ClipFolder, self.sink).refuse_as_source(record.sound.content)
        try:
            samples, rate = self._decoder.samples(record.sound)
        except DataError as error:
            row = f"the row {record.fields['id']!r}" if record.fields["id"] else "its row"
            remedy = (
                f"mend the file, or leave out {row} with `where=`, or give `audio=` another column"
            )
            raise DataError(record.sound.named(error.reason), error.remedy or remedy) from None
        integers = np.rint(samples * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1)
        with wave.open(content := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(integers.astype(np.int16).tobytes())
        return content.getvalue(), len(samples) / rate

    def write(self, encoded: list[RowOfClips]) -> None:
        records, lines = self.kept(encoded), []
        files = self.options.map(self._as_wav, records)
        for record, (content, seconds) in zip(records, files, strict=True):
            self._count += 1
            name = f"clip-{self._count:06}.wav"
            self.sink.write([(name, content)])
            lines.append({"file_name": name, "duration": round(seconds, 4)} | record.fields)
        write_lines(self._lines, lines)

    def finish(self) -> None:
        self._decoder.close()
        self._lines.finish()
        self.sink.write([(ClipFolder.METADATA, self._metadata.getvalue())])
