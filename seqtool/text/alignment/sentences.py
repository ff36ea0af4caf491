"""Where a text's sentences start, and where its remarks are."""

import re

SENTENCE_RULES = ("auto", "lines")
_LINE = re.compile(r"\S[^\n\r\v\f\x85\u2028\u2029]*")
_BLANK_LINE = re.compile(r"(?:\r\n|\r(?!\n)|\n)[^\S\r\n]*[\r\n]\s*|[\f\u2029]\s*")
_SPACE = re.compile(r"\s")
_ENCLOSING = re.compile(
    r'["()\u201a\u201c-\u201e\xab\xbb\u300c-\u300f]'
    r"""|(?<!\w)['\u2018\u2019]|['\u2018\u2019](?!\w)"""
)
_OPENING = re.compile(r"(?:(?<=\s)\S*|\xab\s*|[\u201c\u300c\u300e(]*)$")
# Transcripts hold these, and nobody says them: a speaker's name, and a tag such as [laughter].
_SPEAKER = r"(?m)^[ \t>-]*[A-Z][\w.'-]*(?: [A-Z\d][\w.'-]*){0,2}:\s+"
_ASIDE = re.compile(_SPEAKER + r"|(?<!\w)\[[^][\n]{1,60}\](?!\w)[^\w\s]*\s*")
# A remark may be spoken or not. It takes the punctuation and the space that follow it.
_REMARK = re.compile(
    _SPEAKER + r"|(?:\[(?:[^][]|\[[^][]{1,60}\]){1,200}\](?!\w)"
    r"|(?<!\w)(?:\((?:[^()]|\([^()]{1,60}\)){1,200}\)|\{[^{}]{1,200}\}|<[^<>\n]{1,60}>"
    r"|\*+[^*\s][^*\n]{0,200}\*+|[\u266a\u266b]+[^\u266a\u266b]{1,200}[\u266a\u266b]+)(?!\w)"
    r"|[\uff08\u3010][^\uff09\u3011]{1,200}[\uff09\u3011])[.,;:!?\u3002\uff0c]*\s*"
)
_ONLY_WORDS = re.compile(r"[\w '-]*[.?!]?\s*")
# The libraries take two-letter language codes, but vocabularies such as MMS's use three letters.
_TWO_LETTERS = {
    "amh": "am", "ara": "ar", "bul": "bg", "cat": "ca", "dan": "da", "deu": "de", "ell": "el",
    "fin": "fi", "fra": "fr", "hin": "hi", "hye": "hy", "ita": "it", "jpn": "ja", "kaz": "kk",
    "mya": "my", "nld": "nl", "pol": "pl", "por": "pt", "rus": "ru", "slk": "sk", "spa": "es",
    "ukr": "uk", "eng": "en", "cmn": "zh", "zho": "zh", "kor": "ko", "tur": "tr", "swe": "sv",
    "ces": "cs", "ron": "ro", "hun": "hu", "heb": "he", "fas": "fa", "vie": "vi", "tha": "th",
    "ind": "id", "nob": "nb", "swh": "sw",
}  # fmt: skip


def language_code(language: str | None) -> str:
    code = re.split("[-_]", (language or "en").lower())[0]
    return _TWO_LETTERS.get(code, code)


def remark_spans(text: str) -> list[tuple[int, int]]:
    """Returns where each remark starts and ends.

    >>> remark_spans("Yes (laughs), it is. *sighs*")
    [(4, 14), (21, 28)]
    """
    return [match.span() for match in _REMARK.finditer(text)]


def _starts_in_paragraph(text: str, start: int, end: int, language: str) -> list[int]:
    from sentencex import segment

    # Quotes and brackets are hidden, since sentencex would not split the text between them.
    bare = _ENCLOSING.sub(" ", _SPACE.sub(" ", text[start:end]))
    starts, done = [start], 0
    for sentence in filter(None, map(str.strip, segment(language, bare))):
        if (at := bare.find(sentence, done)) >= 0:
            between = text[start + done : start + at]
            goes_on = sentence[0].islower() and between.strip()  # As in "Who?" he asked.
            if done and not goes_on:
                starts.append(start + at - len(_OPENING.findall(between)[0]))
            done = at + len(sentence)
    return starts


def sentence_starts(text: str, rule: str, language: str | None) -> list[int]:
    """Returns the position at which each sentence starts. The first is always 0.

    With the rule "lines" each line is a sentence. With "auto" a blank line ends a sentence, and a
    line break does not.

    >>> sentence_starts("Mr. A came\\nhome. Good\\n\\nEnd", "auto", None)
    [0, 17, 23]
    """
    if rule == "lines":
        return [0, *[line.start() for line in _LINE.finditer(text)][1:]]
    if _ONLY_WORDS.fullmatch(text):
        return [0]
    asides = (at for aside in _ASIDE.finditer(text) for at in aside.span() if at < len(text))
    bounds = sorted({0, *asides, *(blank.end() for blank in _BLANK_LINE.finditer(text))})
    return [
        at
        for start, end in zip(bounds, [*bounds[1:], len(text)], strict=True)
        for at in _starts_in_paragraph(text, start, end, language_code(language))
    ]
