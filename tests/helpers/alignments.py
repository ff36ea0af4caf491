"""Tables like those of ctc-align, with times that a test chooses."""

import pyarrow as pa

from tests.helpers.running import save

WORD_S = 0.3  # A word starts this long after the last, and is followed by 0.06 s of silence.


def times(start, end):
    if start is None:
        return dict.fromkeys(("start", "end", "score", "start_s", "end_s"))
    frames = {"start": round(start * 50), "end": round(end * 50)}
    return frames | {"score": 0.9, "start_s": round(start, 3), "end_s": round(end, 3)}


def said(text, start, words=None, pauses=None, gaps=None, heard=None):
    """A sentence and its words. The dictionaries are by a word's index; a pause comes before it."""
    entries, now = [], start
    for index, written in enumerate(words or text.split()):
        word = "".join(filter(str.isalnum, written)).upper()
        entry = {"word": word, **times(None, None), "text": written, "gap": None, "heard": None}
        if start is not None:
            now += (pauses or {}).get(index, 0)
            entry |= times(now, now + WORD_S - 0.06)
            entry |= {"gap": (gaps or {}).get(index, 0.0), "heard": (heard or {}).get(index, word)}
            now += WORD_S
        entries.append(entry)
    gap = None if start is None else sum(entry["gap"] for entry in entries)
    return {"text": text, **times(start, entries[-1]["end_s"]), "gap": gap}, entries


def unscripted(heard, start, end):
    return {"heard": heard, **{k: v for k, v in times(start, end).items() if k != "score"}}


def recording(*sentences, **columns):
    return {
        "path_gap": sum(sentence["gap"] or 0.0 for sentence, _ in sentences),
        "words": [w | {"sentence": i} for i, (_, words) in enumerate(sentences) for w in words],
        "sentences": [sentence for sentence, _ in sentences],
        "unscripted": [],
    } | columns


def save_rows(*rows, name="in.parquet"):
    names = dict.fromkeys(key for row in rows for key in row)
    return save(pa.table({key: [row.get(key) for row in rows] for key in names}), name)
