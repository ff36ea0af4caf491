"""Chooses between OpenVINO and PyTorch, and imports only what the choice needs."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from seqtool.acoustic import export_cache, openvino
from seqtool.acoustic.model_files import name_of
from seqtool.acoustic.network import Description, Network
from seqtool.arrays import Array
from seqtool.errors import SeqtoolError
from seqtool.storage.side_inputs import SideInput

KERNELS = ("openvino", "torch")
DTYPES = ("float32", "bfloat16")
_EXPORT_VERSION = 1  # Raise it when an export, its check or a `Description` changes.


class Settings(NamedTuple):
    language: str | None
    device: str
    kernel: str | None  # None for OpenVINO wherever it works.
    dtype: str

    @property
    def tries_openvino(self) -> bool:
        return self.kernel != "torch" and self.device == "cpu"


class _Unusable(Exception):
    """Why OpenVINO cannot run the model."""


def _cache_path(files: SideInput, language: str | None) -> Path:
    libraries = map(version, ("openvino", "transformers"))
    return export_cache.path_of(files.digest, language, _EXPORT_VERSION, *libraries)


def needs_export(files: SideInput, settings: Settings) -> bool:
    is_wanted = settings.tries_openvino and find_spec("openvino") is not None
    return is_wanted and not _cache_path(files, settings.language).exists()


def _inputs_of(files: SideInput, description: Description) -> Callable[[Array], list[Array]]:
    if description.takes != "spectrogram":
        return partial(openvino.waveform_inputs, description.takes == "normalised samples")
    from seqtool.acoustic.loading import load_extractor
    from seqtool.acoustic.pytorch import extracted

    return partial(extracted, load_extractor(files))


def _export(files: SideInput, language: str | None, draft: Path, path: Path) -> None:
    """Stores the export, or else the reason why there is none."""
    from seqtool.acoustic.export import ExportError, export
    from seqtool.acoustic.loading import load_model, unobtrusively

    description, forward = load_model(files, language, "cpu", "float32")
    try:
        with unobtrusively():
            graph = export(forward, _inputs_of(files, description), draft)
        stored = {"graph": graph, "description": description._asdict()}
    except ExportError as error:
        draft.unlink(missing_ok=True)
        stored = {"failure": str(error)}
    export_cache.publish(draft, stored, path)


def _exported(files: SideInput, language: str | None) -> export_cache.Entry:
    path = _cache_path(files, language)
    if entry := export_cache.read(path):
        return entry
    try:
        with export_cache.building(path) as draft:
            if not (entry := export_cache.read(path)):  # Another run may just have built it.
                _export(files, language, draft, path)
    except OSError as error:
        reason = f"its export cannot be kept in {path.parent} ({error.strerror or error})"
        raise _Unusable(f"{reason}; XDG_CACHE_HOME chooses another folder") from None
    if entry := entry or export_cache.read(path):
        return entry
    raise _Unusable(f"its export {path} cannot be read back")


def _with_openvino(files: SideInput, settings: Settings) -> Network:
    if find_spec("openvino") is None:
        raise _Unusable("it is not installed, though the extra `infer` has it")
    weights, stored = _exported(files, settings.language)
    if "failure" in stored:
        raise _Unusable(f"the export failed ({stored['failure']})")
    description, dtype, notices = Description(**stored["description"]), settings.dtype, []
    if dtype == "bfloat16" and not openvino.has_bfloat16():
        dtype, notices = "float32", ["computing in float32, since this processor lacks bfloat16"]
    forward = openvino.OpenVinoForward(
        stored["graph"], weights, _inputs_of(files, description), dtype
    )
    return Network(description, forward, notices=notices)


def load_network(files: SideInput, settings: Settings) -> Network:
    notices = []
    if settings.tries_openvino:
        try:
            return _with_openvino(files, settings)
        except _Unusable as cause:
            reason = f"OpenVINO cannot run the model: {cause}"
            if settings.kernel:
                raise SeqtoolError(reason, "give `kernel='torch'`", name_of(files)) from None
            notices.append(f"using PyTorch, which is slower. {reason}")
    from seqtool.acoustic.loading import load_model  # It takes seconds.
    from seqtool.acoustic.pytorch import one_thread_each

    loaded = load_model(files, settings.language, settings.device, settings.dtype)
    return Network(*loaded, one_thread_each, notices)
