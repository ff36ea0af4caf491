"""Windows, their hashes and their overlaps, from their definitions."""


def sliced(sequence, win, pad, stride=1, side="right"):
    """With a pad of None, only the full windows."""
    padding = [pad] * (win - 1)
    filled = padding + sequence if side == "left" else sequence + padding
    windows = [filled[i : i + win] for i in range(0, len(sequence), stride)]
    return [window for window in windows if None not in window]


INTEGERS = [f"{kind}int{bits}" for kind in ("", "u") for bits in (8, 16, 32, 64)]


def defined_hash(window):
    """As docs/windows.md has it. Users have stored these, so this must never change."""
    x = 1
    for token in window:
        high, low = divmod(token % 2**64, 2**32)
        x = (x * 0x09E3779B97F4A7C7 + high * 0x06A09E667F3BCC90 + low) % (2**61 - 1)
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def windows_of(sequence, win):
    return [tuple(sequence[i : i + win]) for i in range(len(sequence) - win + 1)]


def _found(sequence, win, other):
    """The start and size of each window that `other` has, or of each copy of a shorter `other`."""
    size = min(win, len(other))
    known = set(windows_of(other, size)) if other else ()
    return {(i, size) for i, window in enumerate(windows_of(sequence, size)) if window in known}


def searched(sequences, win, against=None):
    """The matches and the overlaps, by brute force."""
    matches, shares = [], []
    for sequence in sequences:
        windows = windows_of(sequence, win)
        if against is None:
            found = {(i, win) for i, window in enumerate(windows) if window in windows[:i]}
        else:
            found = {hit for other in against for hit in _found(sequence, win, other)}
        matches.append(len(found))
        covered = {start + k for start, size in found for k in range(size)}
        shares.append(len(covered) / max(1, len(sequence)))
    return matches, shares


def matched(sequences, win, against):
    return [[i for i, other in enumerate(against) if _found(s, win, other)] for s in sequences]
