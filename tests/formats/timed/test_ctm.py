"""CTM in the order that sclite needs."""

from pathlib import Path

import numpy as np

from tests.helpers.running import advice_of, error_of, save, text

ALIGN = "ctc-align in.parquet --text text --vocab vocab.txt --blank 0 --frame-ms 2000"


def save_recordings(**columns):
    """Each says `A` at 0, 4, 8 and 12 seconds."""
    Path("vocab.txt").write_text("<pad>\n|\nA\n")
    logits = (9.0 * np.eye(3)[[2, 1, 2, 1, 2, 1, 2]]).tolist()
    count = len(columns["id"])
    save({**columns, "logits": [logits] * count, "text": ["a a a a"] * count})


def starts(command):
    return [(line.split()[0], float(line.split()[2])) for line in text(command, "ctm").splitlines()]


def test_lines_are_sorted_by_recording_and_time(tiny_batches):
    save_recordings(id=["b", "a-2", "a-10", "a"])
    assert starts(ALIGN) == [(name, t) for name in ("a", "a-10", "a-2", "b") for t in (0, 4, 8, 12)]
    save_recordings(id=[9, 10])
    assert starts(ALIGN)[::4] == [("10", 0), ("9", 0)]


def test_a_name_for_two_rows_or_of_two_words_is_refused():
    for ids, cause in ((["a", "b", "a"], "rows are 'a'"), (["a", "b c", "d"], "cannot name")):
        save_recordings(id=ids, utterance=["u3", "u2", "u1"])
        error = error_of(f"{ALIGN} --format ctm")
        assert cause in error.reason
        assert advice_of(error) == ["--id"]
        assert starts(f"{ALIGN} --id utterance")[::4] == [("u1", 0), ("u2", 0), ("u3", 0)]
