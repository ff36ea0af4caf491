"""Logits that spell what a test wants heard."""

import string

import numpy as np

LETTERS = ["<pad>", "|", "'", *string.ascii_lowercase]


def frames(path, classes, confidence=12.0):
    return (confidence * np.eye(classes)[list(path)]).tolist()


def speaking(labels, classes, blank=0):
    """A frame for each label, and a blank before, between and after them."""
    return frames([blank, *(each for label in labels for each in (label, blank))], classes)


def saying(text, tokens=LETTERS):
    """Character k of the text is in frame 2k + 1. An underscore is silence."""
    labels = [{" ": 1, "_": 0}[c] if c in " _" else tokens.index(c) for c in text]
    return speaking(labels, len(tokens))
