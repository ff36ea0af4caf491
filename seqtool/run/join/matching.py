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
from seqtool.formats.side_inputs import SideInput
from seqtool.run.join.keys import ending, folders, may_recur, stem
from seqtool.run.join.side_table import SideRows
from seqtool.transforms.aggregate import Tally


def _hashes(values: Iterable[Hashable]) -> Array:
    """They hold only within this process."""
    return np.fromiter(map(hash, values), np.int64)


def _forms(keys: list[str], depth: int | None) -> Sequence[Hashable]:
    return keys if depth is None else [ending(key, depth) for key in keys]


class _Index:
    """The keys, or with a depth their endings, as sorted hashes: 12 bytes a row."""

    def __init__(self, side: SideRows, depth: int | None) -> None:
        self._side, self._depth = side, depth
        hashes, has_key, start = np.empty(side.count, np.int64), np.empty(side.count, bool), 0
        for keys in side.key_batches():
            own = slice(start, start := start + len(keys))
            has_key[own] = list(map(bool, keys))
            hashes[own] = _hashes(_forms([key or "" for key in keys], depth))
        rows = np.argsort(hashes).astype(np.min_scalar_type(-side.count - 1))
        self._rows = rows[has_key[rows]]
        self._hashes = hashes[self._rows]

    def alike(self) -> Array:
        """The rows, rising, whose hash another row has too."""
        places = np.flatnonzero(self._hashes[1:] == self._hashes[:-1])
        return np.union1d(self._rows[places], self._rows[places + 1])

    def find(self, ids: list[str]) -> tuple[Array, Array]:
        """For each id a row or -1, and whether there may be several such rows."""
        forms = _forms(ids, self._depth)
        hashes = _hashes(forms)
        # In order, the searches and the reads stay within the processor's cache.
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
            theirs = _forms([key or "" for key in self._side.keys(tried)], self._depth)
            agrees = np.fromiter(map(operator.eq, forms, theirs), bool)[waiting]
            rows[waiting[agrees]] = tried[waiting[agrees]]
            places = np.where(agrees, ends, places + 1)
        return rows, is_shared


class Matches(NamedTuple):
    ids: list[str]
    rows: Array  # -1 for none.
    is_loose: Array
    doubts: dict[int, int]  # For an id without a match, a row that it only resembles.


class Matcher:
    """Each index is built when it is first needed, once in a process."""

    def __init__(self, side: SideInput) -> None:
        self.side = SideRows(side)
        self._indexes: dict[int | None, _Index] = {}
        self._building = threading.Lock()

    def _index(self, depth: int | None) -> _Index:
        with self._building:
            if depth not in self._indexes:
                self._indexes[depth] = _Index(self.side, depth)
            return self._indexes[depth]

    def first_repeat(self) -> tuple[str, int, int] | None:
        """A key that has two rows, and those rows."""
        alike, seen = self._index(None).alike(), dict[str, int]()
        for rows in np.array_split(alike, len(alike) // 100_000 + 1):
            for row, key in zip(rows.tolist(), self.side.keys(rows), strict=True):
                if seen.setdefault(key, row) != row:
                    return key, seen[key], row
        return None

    @cached_property
    def example(self) -> str | None:
        return next((key for keys in self.side.key_batches() for key in keys if key), None)

    @cached_property
    def _folder_names(self) -> set[str]:
        names: set[str] = set()
        for keys in self.side.key_batches():
            paths = {key.replace("\\", "/").rpartition("/")[0] for key in keys if key}
            names.update(*(folders(f"{path}/") for path in paths))
        return names

    @cached_property
    def _stems_recur(self) -> bool:
        return len(self._index(0).alike()) > 0

    def _lies_elsewhere(self, id_: str, key: str) -> bool:
        """wavs/19-7 may be /data/clips/19-7, unless other keys lie in wavs, or the keys need their
        folders to differ. But test/7 is never train/7."""
        theirs = folders(key)
        for depth, (ours, other) in enumerate(zip(folders(id_), theirs, strict=False)):
            if ours != other:
                is_known = ours in self._folder_names and ours not in theirs
                return is_known or may_recur(id_, ours, other) or (depth == 0 and self._stems_recur)
        return False

    def _by_endings(self, ids: list[str]) -> tuple[Array, Array]:
        """A row for each id or -1, and whether it is the only one that fits. Where several keys end
        as the id does, one more folder is compared."""
        rows, is_only = np.full(len(ids), -1), np.zeros(len(ids), bool)
        waiting, depth = [i for i, id_ in enumerate(ids) if stem(id_)], 0
        while waiting:
            found, is_shared = self._index(depth).find([ids[i] for i in waiting])
            rows[waiting] = np.where(found >= 0, found, rows[waiting])
            is_only[waiting] = (found >= 0) & ~is_shared
            waiting = [i for i in compress(waiting, is_shared) if len(folders(ids[i])) >= depth]
            depth += 1
        nested = [i for i in np.flatnonzero(is_only).tolist() if "/" in ids[i] or "\\" in ids[i]]
        for i, key in zip(nested, self.side.keys(rows[nested]), strict=True):
            is_only[i] = not self._lies_elsewhere(ids[i], key)
        return rows, is_only

    def match(self, texts: pa.Array) -> Matches:
        ids = [id_ or "" for id_ in texts.to_pylist()]
        rows = self._index(None).find(ids)[0]
        rest, is_loose = np.flatnonzero(rows < 0), np.zeros(len(ids), bool)
        similar, is_only = self._by_endings([ids[i] for i in rest.tolist()])
        rows[rest[is_only]], is_loose[rest[is_only]] = similar[is_only], True
        doubtful = (similar >= 0) & ~is_only
        doubts = dict(zip(rest[doubtful].tolist(), similar[doubtful].tolist(), strict=True))
        return Matches(ids, rows, is_loose, doubts)


class Claims:
    """Which id has taken each side row in this run. Two that differ cannot both be right."""

    def __init__(self, side: SideRows, name: str) -> None:
        self._side, self._name = side, name
        self._owners = np.zeros(side.count, np.int64)  # A hash of the id and file, made odd, or 0.
        self._loose: list[tuple[Array, pa.Array]] = []  # Rows with the ids that are not their keys.

    def add(self, matches: Matches, files: Sequence[str]) -> tuple[int, DataError] | None:
        """The first id whose row another has taken, and the error that this is. `files` has each
        id's array or recording, if the rows are such."""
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
        return rivals[0], self._rivalry(matches.ids[rivals[0]], matches.rows[rivals[0]])

    def _rivalry(self, id_: str, row: int) -> DataError:
        [key] = self._side.keys([row])
        owners = (
            ids[int(i)].as_py() for rows, ids in self._loose for i in np.flatnonzero(rows == row)
        )
        if (owner := next(owners, key)) == id_:
            return DataError(
                f"an earlier file also has the id {id_!r}, so its match in {self._name} is "
                "ambiguous",
                "give a folder that holds both, so that their ids differ, or only one of them",
            )
        return DataError(
            f"the ids {owner!r} and {id_!r} both match the key {key!r} of "
            f"{self._name}, so it is ambiguous",
            "give each a key that is its whole id",
        )

    def unused(self) -> Tally:
        tally, is_unused = Tally(), self._owners == 0
        if count := int(is_unused.sum()):
            [key] = self._side.keys([int(is_unused.argmax())])
            tally.remark(f"of {self._name} unused", count, repr(key) if key else "no key")
        return tally
