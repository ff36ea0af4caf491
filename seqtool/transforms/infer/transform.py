"""The options of `Infer`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from seqtool.acoustic.engines import DTYPES, KERNELS, Settings
from seqtool.acoustic.model_files import find_model
from seqtool.errors import UsageError, check_choice, check_count
from seqtool.formats.audio.columns import AudioColumns, require_extra
from seqtool.formats.options import ReadOptions
from seqtool.kernels.pool import parse_device
from seqtool.storage.local import LocalPath
from seqtool.storage.location import FileInfo
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.audio_paths import FindingAudio, WithAudioPaths
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import KernelTransform


@dataclass(frozen=True, kw_only=True)
class Infer(KernelTransform):
    """Adds `logits`: the output of a Hugging Face CTC model for each row's recording. The column's
    metadata records the model's tokens, blank and frame length, for the CTC transforms to use.

    model: The model's folder, or its name on the Hugging Face hub.
    audio: The column of recordings: paths, or Hugging Face's records of `bytes` and `path`. Without
        it, the first of `audio`, `audio_filepath`, `path` and `file_name` is used. Its paths are
        made absolute. The columns `start` or `offset`, `end` or `duration`, and `channel` choose a
        part of each recording, unless they are dropped.
    language: The code of the language, for a model with an adapter for each, such as MMS.
    channel: The audio channel to use, counted from 0. Without it, the column `channel` decides, or
        else the channels are averaged.
    blank: The class of the blank, or -1 for the last. It is needed only if the model's config and
        tokenizer disagree.
    kernel: What runs the model: "openvino" or "torch". Without it, OpenVINO does on the CPU, if the
        model can be exported.
    dtype: The precision of the arithmetic: "float32", or the faster and less exact "bfloat16".
        Default "float32".
    """

    model: str | os.PathLike[str]
    audio: str | None = None
    language: str | None = None
    channel: int | None = None
    blank: int | None = None
    dtype: str = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("channel", self.channel, least=0)
        if not isinstance(self.model, str | os.PathLike):
            raise UsageError(f"model must be a name or a folder, not {self.model!r}")
        if self.language is not None and not re.fullmatch(r"[\w-]+", self.language):
            raise UsageError(f"{self.language!r} is no language's code")
        check_count("blank", self.blank, least=-1)
        check_choice("dtype", self.dtype, DTYPES)
        check_choice("kernel", self.kernel or KERNELS[0], KERNELS)
        if parse_device(self._settings.device)[0] != "cpu" and self.kernel == "openvino":
            raise UsageError("OpenVINO runs the model only on the CPU", "give `kernel='torch'`")

    @property
    def _settings(self) -> Settings:
        device = self.device or os.environ.get("SEQTOOL_DEVICE") or "cpu"
        return Settings(self.language, device, self.kernel, self.dtype)

    def read_options(self) -> ReadOptions:
        return super().read_options()._replace(wants_audio=True)

    def side_inputs(self) -> Mapping[str, SideInput]:
        require_extra("infer", "running a model", ("transformers", "torch", "av", "soxr"))
        return {"model": find_model(os.fspath(self.model), self.language)}

    def _columns(self, context: Context) -> AudioColumns:
        ignored = [*self.drop, *["channel"] * (self.channel is not None)]
        return AudioColumns.required(context.schema, self.audio, ignored)

    def stamps_of_files_named_in(self, table: Input, context: Context) -> list[object]:
        columns = self._columns(context)
        table.allow_second_pass()
        batches = WithAudioPaths(table, columns.name, context).read_batches(columns.names)
        return [
            info if isinstance(info := LocalPath(recording.content).look(), FileInfo) else None
            for source_batch in batches
            for recording in columns.recordings(source_batch.batch)
            if recording and isinstance(recording.content, str)
        ]

    def plan(self, context: Context) -> Plan:
        from seqtool.transforms.infer.inference import Inference  # It needs the extra.

        columns = self._columns(context)
        plan = Inference(self, context, columns, self._settings, self.channel, self.blank)
        return FindingAudio(plan, columns.name, context)

    def summary_figures(self, tally: Tally) -> list[str]:
        return [f"{tally.sums['audio_ms'] / 1000:,.0f} s of audio"]
