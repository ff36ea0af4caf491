"""Finds the side row of each id: by an equal key, or else by the end of its path."""

import operator
import threading
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError
from seqtool.run.join.keys import document_type, ending, folders, is_same_file, stem
from seqtool.run.join.side_table import SideRows
from seqtool.storage.side_inputs import SideInput


def _hashes(values: Iterable[Hashable]) -> Array:
    """The hashes of the values, which are valid only within this process."""
    return np.fromiter(map(hash, values), np.int64)


class _Ending(NamedTuple):
    """How much of a path is compared."""

    depth: int
    with_type: bool


def _compared_forms(keys: list[str], part: _Ending | None) -> Sequence[Hashable]:
    return keys if part is None else [ending(key, *part) for key in keys]


class _Index:
    """The keys, or their endings, as sorted hashes: 12 bytes per row."""

    def __init__(self, side: SideRows, part: _Ending | None) -> None:
        self._side, self._part = side, part
        hashes, has_key, start = np.empty(side.count, np.int64), np.empty(side.count, bool), 0
        for keys in side.key_batches():
            own = slice(start, start := start + len(keys))
            has_key[own] = list(map(bool, keys))
            hashes[own] = _hashes(_compared_forms([key or "" for key in keys], part))
        rows = np.argsort(hashes).astype(np.min_scalar_type(-side.count - 1))
        self._rows = rows[has_key[rows]]
        self._hashes = hashes[self._rows]

    def colliding_rows(self) -> Array:
        """The sorted rows whose hash is shared with another row."""
        places = np.flatnonzero(self._hashes[1:] == self._hashes[:-1])
        return np.union1d(self._rows[places], self._rows[places + 1])

    def find(self, ids: list[str]) -> tuple[Array, Array]:
        """Returns each id's row or -1, and whether several rows may match that id."""
        forms = _compared_forms(ids, self._part)
        hashes = _hashes(forms)
        # Sorting keeps the searches and the reads within the processor's cache.
        waiting = np.argsort(hashes)
        places, ends = (
            np.searchsorted(self._hashes, hashes[waiting], s) for s in ("left", "right")
        )
        rows, is_shared = np.full(len(ids), -1), np.zeros(len(ids), bool)
        is_shared[waiting] = ends - places > 1
        # An equal hash is only a hint, so its rows are tried until the text agrees.
        while (left := places < ends).any():
            waiting, places, ends = waiting[left], places[left], ends[left]
            tried = np.full(len(ids), -1)
            tried[waiting] = self._rows[places]
            theirs = _compared_forms([key or "" for key in self._side.keys(tried)], self._part)
            agrees = np.fromiter(map(operator.eq, forms, theirs), bool)[waiting]
            rows[waiting[agrees]] = tried[waiting[agrees]]
            places = np.where(agrees, ends, places + 1)
        return rows, is_shared


class KeyMatches(NamedTuple):
    """The side table's row for each id of a batch."""

    ids: list[str]
    rows: Array  # -1 for an id without a match.
    is_loose: Array  # True where no key is exactly equal to the id.
    # For the ids without a match, by their position in `ids`:
    ambiguous: dict[int, str]  # One of several keys that have the id's file name.
    namesakes: dict[int, str]  # The only key with the id's file name, which is another file.


class Matcher:
    """Matches ids to side rows. Each index is built when it is first needed, once per process."""

    def __init__(self, side: SideInput) -> None:
        self.side = SideRows(side)
        self._indexes: dict[_Ending | None, _Index] = {}
        self._building = threading.Lock()

    def _index(self, part: _Ending | None) -> _Index:
        with self._building:
            if part not in self._indexes:
                self._indexes[part] = _Index(self.side, part)
            return self._indexes[part]

    def first_repeat(self) -> tuple[str, int, int] | None:
        """A key that occurs twice and its two rows, or None if the keys are unique."""
        colliding_rows, seen = self._index(None).colliding_rows(), dict[str, int]()
        for rows in np.array_split(colliding_rows, len(colliding_rows) // 100_000 + 1):
            for row, key in zip(rows.tolist(), self.side.keys(rows), strict=True):
                if seen.setdefault(key, row) != row:
                    return key, seen[key], row
        return None

    @cached_property
    def example(self) -> str | None:
        return next((key for keys in self.side.key_batches() for key in keys if key), None)

    def _by_endings(self, ids: list[str], with_type: bool) -> tuple[Array, Array]:
        """Returns each id's row or -1, and whether that is the only row that fits. Where several
        keys end as the id does, one more folder is compared."""
        rows, is_only = np.full(len(ids), -1), np.zeros(len(ids), bool)
        waiting, depth = [i for i, id_ in enumerate(ids) if stem(id_)], 0
        while waiting:
            index = self._index(_Ending(depth, with_type))
            found, is_shared = index.find([ids[i] for i in waiting])
            rows[waiting] = np.where(found >= 0, found, rows[waiting])
            is_only[waiting] = (found >= 0) & ~is_shared
            waiting = [i for i in compress(waiting, is_shared) if len(folders(ids[i])) >= depth]
            depth += 1
        return rows, is_only

    def match(self, texts: pa.Array, mode: str) -> KeyMatches:
        """Finds the side row of each id in `texts`. `mode` is "path" or "name"."""
        ids = [id_ or "" for id_ in texts.to_pylist()]
        rows = self._index(None).find(ids)[0]
        matches = KeyMatches(ids, rows, rows < 0, {}, {})
        # scan1.png looks for a scan1.png first, so that a scan1.jpg does not make it ambiguous.
        for with_type in (True, False):
            rest = np.flatnonzero(rows < 0).tolist()
            if with_type:
                rest = [i for i in rest if "." in ids[i] and document_type(ids[i])]
            similar, is_only = self._by_endings([ids[i] for i in rest], with_type)
            found = zip(rest, similar.tolist(), is_only, self.side.keys(similar), strict=True)
            for i, row, only, key in found:
                if only and (mode == "name" or is_same_file(ids[i], key)):
                    rows[i] = row
                elif row >= 0 and not with_type:
                    (matches.namesakes if only else matches.ambiguous)[i] = key
        return matches


class SideRowOwners:
    """Records which id has taken each side row, since two different ids must not share one."""

    def __init__(self, side: SideRows, name: str) -> None:
        self._side, self._name = side, name
        self._owners = np.zeros(side.count, np.int64)  # A hash of the id and file, made odd, or 0.
        self._loose: list[tuple[Array, pa.Array]] = []  # Rows taken by inexact ids, and those ids.

    def add(self, matches: KeyMatches, files: Sequence[str]) -> tuple[int, DataError] | None:
        """Records the matches. Returns the position of the first id whose row another has taken,
        and its error. `files` has each id's file, if the rows come from arrays or recordings."""
        owners = zip(matches.ids, files, strict=True) if files else matches.ids
        found = np.flatnonzero(matches.rows >= 0)
        rows, hashes = matches.rows[found], _hashes(owners)[found] | 1
        free = np.flatnonzero(self._owners[rows] == 0)
        firsts = free[np.unique(rows[free], return_index=True)[1]]
        self._owners[rows[firsts]] = hashes[firsts]
        if len(loose := found[firsts][matches.is_loose[found[firsts]]]):
            ids = pa.array([matches.ids[i] for i in loose.tolist()], pa.large_string())
            self._loose.append((matches.rows[loose], ids))
        rivals = found[self._owners[rows] != hashes].tolist()
        if not rivals:
            return None
        return rivals[0], self._conflict_error(matches.ids[rivals[0]], matches.rows[rivals[0]])

    def _conflict_error(self, id_: str, row: int) -> DataError:
        [key] = self._side.keys([row])
        owners = (
            ids[int(i)].as_py() for rows, ids in self._loose for i in np.flatnonzero(rows == row)
        )
        if (owner := next(owners, key)) == id_:
            return DataError(
                f"an earlier file also has the id {id_!r}, so its match in {self._name} is "
                "ambiguous",
                "give only one of them; or, if they are in two folders, a folder that holds both",
            )
        return DataError(
            f"the ids {owner!r} and {id_!r} both match the key {key!r} of "
            f"{self._name}, so it is ambiguous",
            "give each a key that is its whole id",
        )

    def unused(self) -> Array:
        """The side rows that no id has taken."""
        return np.flatnonzero(self._owners == 0)
