"""The ways in which a written number, amount, percentage or time may be read out.

The words for numbers come from Unicode's rules for each language. Only English also gets the looser
ways, such as "a hundred" and "half past nine".

>>> Numbers("en").readings("$4.50")[:2]
['four dollars and fifty cents', 'four dollars and fifty']
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice, product

_MOST_READINGS = 48
_MOST_DIGITS = 15  # A longer number is read digit by digit.
_NUMBER = r"\d+(?:[.,:]\d+)*"
_CURRENCY = "[$£€¥₹]"
_AMOUNT = re.compile(rf"(?:us)?({_CURRENCY})({_NUMBER})(k|m|bn?|tn)?|({_NUMBER})({_CURRENCY})")
_GROUPED = r"\d{1,3}(?:MARK\d{2,3})*MARK\d{3}"  # India groups by two.
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "tn": "trillion"}
_HUNDREDTHS = {"$": "cents,cent", "€": "cents,cent", "£": "pence,p", "₹": "paise"}
# Unicode's rules have no words for signs. The colon stands for what may follow an hour.
_SIGNS = {
    "en": "%=percent,per cent $=dollars,dollar £=pounds,pound €=euros,euro ¥=yen,yuan "
    "₹=rupees,rupee &=and +=plus \u2212=minus,negative °=degrees,degree #=number \u00d7=times,by",
    "de": "%=prozent $=dollar £=pfund €=euro &=und +=plus :=uhr",
    "es": "%=por ciento $=dólares,dólar,pesos £=libras,libra €=euros,euro &=y +=más :=y",
    "fr": "%=pour cent $=dollars,dollar £=livres,livre €=euros,euro &=et +=plus :=heures,heure",
    "it": "%=per cento $=dollari,dollaro £=sterline,sterlina €=euro &=e +=più :=e",
    "nl": "%=procent $=dollar £=pond €=euro &=en +=plus :=uur",
    "pt": "%=por cento $=dólares,dólar £=libras,libra €=euros,euro &=e +=mais :=e,horas",
    "ru": "%=процентов,процента,процент $=долларов,доллара,доллар €=евро",
    "zh": "%=百分之 $=美元 £=英镑 €=欧元 ¥=元 :=点",
}  # fmt: skip


def _phrases(*choices: Iterable[str]) -> list[str]:
    """Each way to take one of each of the choices, up to a limit."""
    ways = islice(product(*choices), _MOST_READINGS)
    return [" ".join(filter(None, words)) for words in ways]


class Numbers:
    """Reads numbers out in one language, given by its two-letter code. If there are no rules for
    it, nothing has a reading."""

    def __init__(self, language: str) -> None:
        from unicode_rbnf import RbnfEngine  # Slow to import.

        self._language, self._is_english = language, language == "en"
        is_known = language in RbnfEngine.get_supported_languages()
        self._engine = RbnfEngine.for_language(language) if is_known else None
        entries = re.findall(r"(\S)=(.+?)(?= \S=|$)", _SIGNS.get(language, ""))
        self._signs = {sign: words.split(",") for sign, words in entries}
        self._spelt = cache(self._spell)

    def _spell(self, number: int | str, kind: str) -> list[str]:
        """`kind` is a pattern for the names of the rules to use, of which there may be one for each
        gender and case."""
        from unicode_rbnf.engine import RbnfError

        names = [name for name in getattr(self._engine, "rulesets", ()) if re.search(kind, name)]
        names = [n for n in names if n.startswith("spellout") and "financial" not in n]
        with suppress(RbnfError):
            if self._engine and names:
                found = self._engine.format_number(number, ruleset_names=names).text_by_ruleset
                return list(dict.fromkeys(found.values()))
        return []

    def _cardinals(self, number: int) -> list[str]:
        return self._spelt(number, "numbering(-verbose)?$|cardinal")

    def _ordinals(self, number: int) -> list[str]:
        return self._spelt(number, "ordinal")

    def _beside_seven(self, number: int | str) -> list[str]:
        """The word for the point or the minus in such a number, whose only digit is 7."""
        seven, spelt = self._cardinals(7)[0], self._spelt(number, "numbering$|cardinal")
        return list(dict.fromkeys(x.replace(seven, "").strip() for x in spelt if seven in x))

    def _one_by_one(self, digits: str) -> list[str]:
        names = [self._cardinals(int(digit))[:1] for digit in digits]
        plain = _phrases(*names)
        return plain + [
            x.replace("zero", "oh") for x in plain if self._is_english and "0" in digits
        ]

    def _quantities(self, digits: str) -> list[str]:
        if len(digits) > _MOST_DIGITS:
            return []
        found, (hundreds, rest) = list(self._cardinals(int(digits))), divmod(int(digits), 100)
        if self._language == "de":
            found += [x[3:] for x in found if re.match(r"ein\W?(hundert|tausend)", x)]
        if self._is_english:
            found += [f"a{x[3:]}" for x in found if re.match("one (hundred|thousand|.*llion)", x)]
            if 10 < hundreds < 100 and hundreds % 10:
                ends = _phrases(["and", ""], self._cardinals(rest)) if rest else [""]
                found += _phrases(self._cardinals(hundreds), ["hundred"], ends)
        return found

    def _in_pairs(self, first: int, second: int) -> list[str]:
        """As in nine thirty, or nineteen oh five."""
        ends = self._cardinals(second) if second > 9 else self._one_by_one(f"{second:02}")
        return _phrases(
            self._cardinals(first), ends + self._cardinals(second)[: not self._is_english]
        )

    def _whole(self, digits: str) -> list[str]:
        """A number without marks may be a quantity, a year, a code, or the day of a month."""
        if len(digits) > _MOST_DIGITS or (digits[0] == "0" and len(digits) > 2):
            return self._one_by_one(digits)
        number = int(digits)
        found = [*self._spelt(number, "year$")[: len(digits) == 4], *self._quantities(digits)]
        if len(digits) > 2 or digits[0] == "0":
            found += self._one_by_one(digits)
        if not self._is_english:
            return found + self._ordinals(number)
        if len(digits) in (3, 4) and number % 100:
            found += self._in_pairs(*divmod(number, 100))
        return found + (_phrases(["", "the"], self._ordinals(number)) if 0 < number <= 31 else [])

    def _decimals(self, wholes: list[str], fraction: str) -> list[str]:
        ends = self._one_by_one(fraction) + self._quantities(fraction)[: fraction[0] != "0"]
        if self._is_english and wholes == ["zero"]:
            wholes = ["zero", "", "nought", "oh"]
        found = _phrases(wholes, self._beside_seven("7.7"), ends)
        return found + _phrases(wholes, ["and a half"][: self._is_english and fraction == "5"])

    def _parts(self, text: str) -> Iterator[tuple[str, str]]:
        """Yields the whole digits and the fraction, for each meaning that the marks may have."""
        for group, point in [(",", "."), (".", ",")][: 1 if self._is_english else 2]:
            whole = _GROUPED.replace("MARK", re.escape(group))
            if found := re.fullmatch(rf"({whole}|\d+)(?:{re.escape(point)}(\d+))?", text):
                yield found[1].replace(group, ""), found[2] or ""

    def _times(self, hour: int, minute: int) -> list[str]:
        hours = self._cardinals(hour)
        if not self._is_english:
            minutes = self._cardinals(minute) if minute else [""]
            return _phrases(hours, [*self._signs.get(":", []), ""], minutes)
        this, following = (self._cardinals((h - 1) % 12 + 1) for h in (hour, hour + 1))
        if not minute:
            return _phrases(this, ["o'clock", ""]) + _phrases(hours, ["hundred", ""])
        found = self._in_pairs(hour, minute) + self._in_pairs((hour - 1) % 12 + 1, minute)
        near = min(minute, 60 - minute)
        share = {15: ["quarter", "a quarter"], 30: ["half"]}.get(near, self._cardinals(near))
        if minute <= 30:
            return found + _phrases(share, ["past"], this)
        return found + _phrases(share, ["to"], following)

    def _number(self, text: str) -> list[str]:
        if text.isdecimal():
            return self._whole(text)
        found = []
        for whole, fraction in self._parts(text):
            wholes = self._quantities(whole)
            found += self._decimals(wholes, fraction) if fraction else wholes
        time = re.fullmatch(r"([01]?\d|2[0-4])[:.]([0-5]\d)", text)
        found += self._times(int(time[1]), int(time[2])) if time else []
        if found:
            return found
        # A version or a score, such as 3.11.7 or 2:1.
        marks = ["point", "dot", "to", ""] if self._is_english else [""]
        parts = [self._quantities(part)[:1] for part in re.split("[.,:]", text)]
        return [x for mark in marks for x in map(f" {mark} ".join, product(*parts))]

    def _amount(self, sign: str, number: str, scale: str | None) -> list[str]:
        names, found = self._signs.get(sign, []), list[str]()
        if scale:
            return _phrases(self._number(number), [_SCALES[scale], scale], [*names, ""])
        for whole, cents in self._parts(number):
            wholes = self._quantities(whole)
            if len(cents) != 2:
                found += _phrases(self._decimals(wholes, cents) if cents else wholes, names)
                continue
            if not int(cents):
                found += _phrases(wholes, names)
                continue
            small = self._cardinals(int(cents))[:1]
            units = _HUNDREDTHS.get(sign, "").split(",") if self._is_english else []
            found += [] if int(whole) else _phrases(small, units)
            found += _phrases(
                wholes, names, ["and", ""] if self._is_english else [""], small, [*units[:1], ""]
            )
            found += _phrases(wholes, small) + _phrases(self._decimals(wholes, cents), names)
        return found

    def _word(self, word: str) -> list[str]:
        if amount := _AMOUNT.fullmatch(word):
            return self._amount(amount[1] or amount[5], amount[2] or amount[4], amount[3])
        number, ending = re.fullmatch(rf"({_NUMBER})?(.*)", word, re.DOTALL).groups()  # type: ignore[union-attr]
        digits = (number or "").replace(",", "")
        is_whole = digits.isdecimal() and len(digits) <= _MOST_DIGITS
        if is_whole and self._is_english and ending in ("st", "nd", "rd", "th"):
            return _phrases(["", "the"], self._ordinals(int(digits)))
        if is_whole and self._is_english and ending in ("s", "'s"):
            return [re.sub("y$", "ie", x) + "s" for x in self._whole(digits)[:2]]
        if number and ending == "%" and self._language == "zh":
            return _phrases(self._signs["%"], self._number(number))
        choices = []
        for piece in re.findall(rf"{_NUMBER}|[^\W\d_]+|.", word):
            spelt = [piece, " ".join(piece)][: 1 + (1 < len(piece) <= 3)]
            choices.append(
                self._number(piece) if piece[0].isdecimal() else self._signs.get(piece, spelt)
            )
        is_ordinal = is_whole and not self._is_english and ending.isalpha() and len(ending) <= 3
        return (self._ordinals(int(digits)) if is_ordinal else []) + _phrases(*choices)

    def _split_by_unit(self, number: str, unit: str) -> tuple[str, str] | None:
        """The two parts of a number between which its unit is spoken, as in 14:30 Uhr or 5,50 €."""
        is_money = unit in self._signs and re.fullmatch(_CURRENCY, unit)
        if self._is_english or not (is_money or unit in self._signs.get(":", ())):
            return None
        found = re.fullmatch(r"\W*([1-9][\d.]*)[.,:](\d\d)", number)
        return (found[1].replace(".", ""), found[2]) if found else None

    def readings(self, word: str, before: str = "", after: str = "") -> list[str]:
        """The readings of a word without its punctuation, the likeliest first. `before` is what is
        written between the start of the word before and this one, and `after` is the next word."""
        word, before, after = word.lower().lstrip("'"), before.lower(), after.lower()
        if self._engine is None:
            return []
        if word in _SCALES.values() and (sign := re.search(rf"({_CURRENCY}){_NUMBER} $", before)):
            return _phrases([word], [*self._signs.get(sign[1], []), ""])
        if re.search(r"\d $", before) and word in ("am", "pm"):
            return [" ".join(word), word]
        if whole := self._split_by_unit(word, after):
            return self._quantities(whole[0])
        if rest := self._split_by_unit(before.strip(), word):
            last = self._cardinals(int(rest[1])) if int(rest[1]) else [""]
            return _phrases(self._signs.get(word, [word]), last)
        if not any(character.isdecimal() or character in self._signs for character in word):
            return []
        if after in _SCALES.values() and (amount := _AMOUNT.fullmatch(word)) and amount[2]:
            return self._number(amount[2])  # The currency is spoken after the next word.
        found = self._word(word)
        if re.search(r"(^|[\s(])-$", before):
            minus = self._signs.get("\u2212") or self._beside_seven(-7)
            found = _phrases([*minus, ""], found)
        elif re.fullmatch(r"\W*\d{1,3} ", before) and re.fullmatch(r"\d{3}", word):  # As in 1 250.
            thousand = [x.split()[-1] for x in self._cardinals(1000)[:1]]
            found += _phrases(thousand, self._quantities(word) if int(word) else [""])
        elif self._is_english and re.search(r"\d[-\u2013]$", before):
            found += _phrases(["to"], found)
        elif self._is_english and re.search(r"\d/$", before) and re.fullmatch(r"\d{1,3}", word):
            parts = {"2": ["half"], "4": ["quarter", "fourth"]}.get(word, self._ordinals(int(word)))
            found += [part + end for part in parts for end in ("", "s")] + _phrases(["over"], found)
        return list(dict.fromkeys(" ".join(x.split()) for x in found))[:_MOST_READINGS]
