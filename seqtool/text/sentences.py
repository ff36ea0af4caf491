"""Where a text's sentences start."""

import re

SENTENCE_RULES = ("auto", "lines")
_LINE = re.compile(r"\S[^\n\r\v\f\x85\u2028\u2029]*")
_BLANK_LINE = re.compile(r"(?:\r\n|\r(?!\n)|\n)[^\S\r\n]*[\r\n]\s*|[\f\u2029]\s*")
_SPACE = re.compile(r"\s")
_ONLY_WORDS = re.compile(r"[\w '-]*[.?!]?\s*")
# The library knows languages by two letters, and vocabularies such as MMS's by three.
_TWO_LETTERS = {
    "amh": "am", "ara": "ar", "bul": "bg", "cat": "ca", "dan": "da", "deu": "de", "ell": "el",
    "fin": "fi", "fra": "fr", "hin": "hi", "hye": "hy", "ita": "it", "jpn": "ja", "kaz": "kk",
    "mya": "my", "nld": "nl", "pol": "pl", "por": "pt", "rus": "ru", "slk": "sk", "spa": "es",
    "ukr": "uk",
}  # fmt: skip


def _starts_in_paragraph(text: str, start: int, end: int, language: str) -> list[int]:
    from sentencex import segment

    unwrapped = _SPACE.sub(" ", text[start:end])
    starts, done = [start], 0
    for sentence in filter(None, map(str.strip, segment(language, unwrapped))):
        if (at := unwrapped.find(sentence, done)) >= 0:
            starts += [start + at] if done else []
            done = at + len(sentence)
    return starts


def sentence_starts(text: str, rule: str, language: str | None) -> list[int]:
    """The first is 0. With "auto" a blank line ends a sentence, and a line break does not.

    >>> sentence_starts("Mr. A came\\nhome. Good\\n\\nEnd", "auto", None)
    [0, 17, 23]
    """
    if rule == "lines":
        return [0, *[line.start() for line in _LINE.finditer(text)][1:]]
    if _ONLY_WORDS.fullmatch(text):
        return [0]
    code = re.split("[-_]", (language or "en").lower())[0]
    bounds = [0, *(blank.end() for blank in _BLANK_LINE.finditer(text))]
    return [
        at
        for start, end in zip(bounds, [*bounds[1:], len(text)], strict=True)
        for at in _starts_in_paragraph(text, start, end, _TWO_LETTERS.get(code, code))
    ]
