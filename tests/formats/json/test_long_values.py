"""A long row that is parsed in pieces gives what it gives when it is parsed whole."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from seqtool.errors import DataError
from seqtool.formats.json.lines import parse_lines
from seqtool.formats.json.shapes import NOTHING, widened
from seqtool.formats.json.values import parse_slowly
from seqtool.formats.text import stream
from seqtool.formats.text.stream import Block

TEXTS = st.text('a,[]{}"\\:é', max_size=8)
NUMBERS = st.one_of(st.integers(-9, 2**53 + 1), st.floats(-9, 9), st.none(), st.just("inf"))
LEAVES = st.sampled_from([NUMBERS, TEXTS, st.booleans()])


def nested(inner):
    lists = inner.map(lambda entries: st.lists(entries, max_size=8))
    objects = st.dictionaries(TEXTS, inner, max_size=3)
    return lists | objects.map(lambda members: st.fixed_dictionaries({}, optional=members))


ROWS = st.dictionaries(TEXTS, st.recursive(LEAVES, nested, max_leaves=4), min_size=1, max_size=3)


def outcome(parse):
    try:
        return parse()
    except DataError as error:
        return error.reason


@settings(max_examples=300)
@given(
    row=ROWS.flatmap(st.fixed_dictionaries),
    size=st.sampled_from([2, 10, 40]),
    damage=st.none() | st.tuples(st.floats(0, 1), st.sampled_from(["", *',]}[" '])),
)
def test_pieces_give_the_same_row_or_the_same_error(row, size, damage):
    line = json.dumps(row)
    if damage:
        at = int(damage[0] * len(line))
        line = line[:at] + damage[1] + line[at + 1 :]
    block = Block(line.encode() + b"\n", 7)

    def in_pieces():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(stream, "BLOCK_BYTES", size)
            [rows], shape = parse_lines(block, NOTHING, False)
        return widened(rows, shape.type()).to_pylist()

    assert outcome(in_pieces) == outcome(lambda: parse_slowly(block, False).to_pylist())


def test_a_key_that_comes_twice_in_a_long_row(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 4)
    with pytest.raises(DataError, match="line 3: the key 'a' comes twice"):
        parse_lines(Block(b'{"a": [1, 2, 3], "\\u0061": [4, 5, 6]}\n', 3), NOTHING, False)
