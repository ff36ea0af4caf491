"""Records in a shard's output what it was made from, so that a later run can skip the shard."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from seqtool import __version__
from seqtool.errors import SeqtoolError
from seqtool.formats.options import ReadOptions
from seqtool.layouts.metadata import ORIGIN_KEY, TOTALS_KEY
from seqtool.sources.opening import open_table
from seqtool.sources.read_errors import reading
from seqtool.sources.source import Source
from seqtool.storage.location import Location
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import Transform

_TAIL_BYTES = 1 << 16


def origin(
    source: Source, transform: Transform, side_inputs: Mapping[str, SideInput], settings: object
) -> bytes:
    """A digest of what a shard is made from, so that no path or option ends up in the data.

    The input is identified by its size, its times and its last bytes, which hold a Parquet footer:
    reading all of it would cost as much as the work that is to be skipped.
    """
    size, tail = source.size or 0, b""
    if not source.is_audio:  # An audio file gives a row even if it cannot be opened.
        with reading(source), source.open() as file:
            tail = file.read_at(min(size, _TAIL_BYTES), max(0, size - _TAIL_BYTES))
    parts = [(part.size, part.stamp) for part in source.parts]
    # A side input is identified by its content, not by its path.
    options = vars(transform) | {option: each.digest for option, each in side_inputs.items()}
    command = type(transform).__name__, sorted(options.items()), settings
    facts = __version__, command, source.relative, size, source.stamp, parts
    return hashlib.sha256(ascii(facts).encode() + tail).hexdigest().encode()


def with_origin(schema: pa.Schema, digest: bytes) -> pa.Schema:
    return schema.with_metadata((schema.metadata or {}) | {ORIGIN_KEY: digest})


def origin_of(output: Location) -> bytes | None:
    """The digest that an output records, or None unless seqtool wrote it as a shard."""
    try:
        metadata = open_table(Source(output, size=0), ReadOptions()).schema.metadata
    except SeqtoolError:
        return None
    return (metadata or {}).get(ORIGIN_KEY)


def stored_totals(tally: Tally) -> bytes:
    return json.dumps(sorted(tally.sums.items(), key=repr), default=int).encode()


def totals_of(output: Location) -> Tally | None:
    """What a finished shard adds to a summary's figures. Only Parquet has a place for that."""
    import pyarrow.parquet as pq  # It is slow to import.

    with suppress(pa.ArrowException, OSError, KeyError, ValueError), output.open() as file:
        sums = json.loads(pq.read_metadata(file).metadata[TOTALS_KEY])
        return Tally(sums=Counter({tuple(k) if isinstance(k, list) else k: n for k, n in sums}))
    return None
