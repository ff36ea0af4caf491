"""Vocabularies in JSON: Hugging Face's, with the files beside them, and pyctcdecode's."""

from collections.abc import Mapping
from typing import Any

from seqtool.errors import DataError, UsageError, quoted_list
from seqtool.text.vocabulary.token_list import TokenList, in_id_order
from seqtool.text.vocabulary.tokens import is_special, named_blank

# The parsed JSON of the other tokenizer and configuration files in a model's folder, by file name.
SiblingFiles = Mapping[str, Any]


def _are_all(values: Any, kind: type) -> bool:
    return all(type(value) is kind for value in values)


def _choose_language(languages: dict[str, Any], language: str | None) -> Any:
    """Picks one language's vocabulary. The model's configuration is ignored, since it names English
    whichever adapter is loaded."""
    chosen = next(iter(languages)) if len(languages) == 1 and not language else language or ""
    if chosen not in languages:
        cause = f"no language {chosen!r}" if language else "several languages"
        raise UsageError(
            f"it has {cause}", f"give `language=` one of {quoted_list(list(languages))}"
        )
    return languages[chosen]


def _added_ids(entries: Any, siblings: SiblingFiles) -> dict[str, int]:
    ids = dict(siblings.get("added_tokens.json", {}))
    decoder = siblings.get("tokenizer_config.json", {}).get("added_tokens_decoder", {})
    ids |= {entry["content"]: int(number) for number, entry in decoder.items()}
    for whole in (siblings.get("tokenizer.json", {}), entries):
        if isinstance(whole.get("added_tokens"), list):
            ids |= {entry["content"]: entry["id"] for entry in whole["added_tokens"]}
    return ids


def _named_token(key: str, siblings: SiblingFiles) -> Any:
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        if token := siblings.get(name, {}).get(key):
            return token["content"] if isinstance(token, dict) else token
    return None


def _hugging_face(
    ids: Mapping[str, int], added: Mapping[str, int], siblings: SiblingFiles
) -> TokenList:
    base_size = len(ids)
    new = [
        (token, number)
        for token, number in added.items()
        if token not in ids and number >= base_size
    ]
    tokens = in_id_order([*ids.items(), *new])
    config, pad = siblings.get("config.json", {}), _named_token("pad_token", siblings)
    blank = tokens.index(pad) if pad in tokens else config.get("pad_token_id")
    if type(blank) is not int or not 0 <= blank <= len(tokens):
        blank = None
    delimiter = _named_token("word_delimiter_token", siblings)
    if delimiter not in tokens:
        # "|" is Hugging Face's default, even where a space is a token too.
        pads = "<pad>" in tokens or "[PAD]" in tokens
        delimiter = "|" if pads and {"|", " "} <= set(tokens) and "{" not in tokens else None
    # A tokenizer often adds <s> and </s> after the model's head was sized, or the head is wider.
    needed = len(tokens)
    while needed > base_size and is_special(tokens[needed - 1]) and needed - 1 != blank:
        needed -= 1
    head = config.get("vocab_size")
    unused = [""] * min(head - len(tokens), len(tokens)) if type(head) is int else []
    return TokenList(tuple(tokens[:needed]), blank, delimiter, spare=(*tokens[needed:], *unused))


def _from_list(tokens: list[str]) -> TokenList:
    is_unnamed = named_blank(tokens) is None and tokens.count("") == 1
    return TokenList(tuple(tokens), tokens.index("") if is_unnamed else None)


def token_list_of_json(entries: Any, siblings: SiblingFiles, language: str | None) -> TokenList:
    if isinstance(entries, dict) and isinstance(entries.get("labels"), list):
        entries = entries["labels"]
    if isinstance(entries, list) and _are_all(entries, str):
        return _from_list(entries)
    ids = entries
    if isinstance(entries, dict) and entries:
        if isinstance(entries.get("model"), dict) and "vocab" in entries["model"]:
            ids = entries["model"]["vocab"]
            if isinstance(ids, list):  # Pieces with their scores.
                ids = {piece: number for number, (piece, _) in enumerate(ids)}
        elif _are_all(entries.values(), dict):
            ids = _choose_language(entries, language)
            # The ids in the other files hold for one language only, so only the pad token is kept.
            siblings = {"tokenizer_config.json": {"pad_token": _named_token("pad_token", siblings)}}
        elif _are_all(entries.values(), str) and all(map(str.isdecimal, entries)):
            return _from_list(
                in_id_order((token, int(number)) for number, token in entries.items())
            )
    if not isinstance(ids, dict) or not _are_all(ids.values(), int):
        raise DataError(
            'it does not map each token to its id, as in {"<pad>": 0, "A": 1}',
            "give the model's vocab.json or tokenizer.json, or its folder",
        )
    return _hugging_face(ids, _added_ids(entries, siblings), siblings)
