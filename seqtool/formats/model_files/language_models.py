"""Reads an n-gram language model, from its file or from a Hugging Face model folder."""

from collections.abc import Mapping
from itertools import chain

from seqtool.errors import DataError, damaged, errors_from, first_line, quoted_list
from seqtool.formats.model_files.vocabulary_files import MAX_BYTES, json_of
from seqtool.formats.text.foreign import refuse_wrong_text
from seqtool.kernels.beam.contract import Weights
from seqtool.kernels.beam.models import KENLM_MAGIC, NgramModel
from seqtool.storage.compression import DECOMPRESSION_ERRORS, codec_of, decompressed
from seqtool.storage.location import Location
from seqtool.storage.side_inputs import MappedInput, SideInput

# Sums of larger weights would drown the digits of the other scores.
MOST_WEIGHT = 1e6
_MODEL_ENDINGS = (".arpa", ".arpa.gz", ".bin", ".binary")
_EXTRA_FILES = {"lm weights": "attrs.json", "lm words": "unigrams.txt"}
_MOST_LIST_BYTES = 8 * MAX_BYTES
_MOST_COMPRESSION = 1000
_PART_BYTES = 1 << 16


def model_files(location: Location) -> Mapping[str, SideInput]:
    """Returns the model under the key "lm". A folder may also give "lm weights" and "lm words"."""
    if (names := location.names_inside()) is None:
        return {"lm": MappedInput.map(location)}
    if "language_model" in names:
        return model_files(location.child("language_model/"))
    # A recogniser's own weights may be a .bin too.
    models = [
        n for n in names if n.endswith(_MODEL_ENDINGS) and not n.startswith((".", "pytorch_"))
    ]
    if len(models) != 1:
        found = f"the models {quoted_list(models)}" if models else "no language model"
        raise DataError(f"it has {found}", "give a model's file", location.name)
    extras = {key: location.child(name) for key, name in _EXTRA_FILES.items() if name in names}
    files = {key: SideInput.read(path, _MOST_LIST_BYTES) for key, path in extras.items()}
    return {"lm": MappedInput.map(location.child(models[0])), **files}


def read_language_model(file: MappedInput) -> NgramModel:
    with file.open() as raw:
        start = raw.read(len(KENLM_MAGIC))
    with errors_from(file.name):
        if start.startswith(KENLM_MAGIC):
            return NgramModel.from_kenlm(file.content)
        codec = codec_of(start)
        most_bytes = len(file.content) * (_MOST_COMPRESSION if codec else 1)
        try:
            with file.open() as raw, decompressed(raw, codec) as text:
                parts = iter(lambda: text.read(_PART_BYTES), b"")
                if (first := next(parts, b"")).startswith(KENLM_MAGIC):
                    raise DataError("it is a binary model, and compressed", "decompress it first")
                refuse_wrong_text(first)
                return NgramModel.from_arpa(chain([first], parts), most_bytes)
        except (OSError, *DECOMPRESSION_ERRORS) as error:
            raise damaged(first_line(str(error))) from None


def read_weights(file: SideInput) -> Weights:
    """Reads the decoder's weights from the attrs.json that pyctcdecode writes."""
    entries, usual = json_of(file), Weights()
    with errors_from(file.name):
        if not isinstance(entries, dict):
            raise DataError("it is not a JSON object")

        def number(name: str, default: float, least: float, most: float) -> float:
            value = entries.get(name, default)
            if type(value) not in (int, float) or not least <= value <= most:
                raise DataError(f"{name} must be from {least:.0f} to {most:.0f}, not {value!r}")
            return float(value)

        has_borders = entries.get("score_boundary", usual.has_borders)
        if not isinstance(has_borders, bool):
            raise DataError(f"score_boundary must be true or false, not {has_borders!r}")
        return Weights(
            number("alpha", usual.alpha, 0, MOST_WEIGHT),
            number("beta", usual.beta, -MOST_WEIGHT, MOST_WEIGHT),
            number("unk_score_offset", usual.unknown, -MOST_WEIGHT, 0),
            has_borders,
        )
