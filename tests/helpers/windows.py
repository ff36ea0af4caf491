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


def searched(sequences, win, against=None):
    """The matches and the overlaps, by brute force."""
    known = {window for sequence in against or () for window in windows_of(sequence, win)}
    matches, shares = [], []
    for sequence in sequences:
        windows = windows_of(sequence, win)
        found = [
            i for i, w in enumerate(windows) if w in (windows[:i] if against is None else known)
        ]
        matches.append(len(found))
        shares.append(len({i + k for i in found for k in range(win)}) / max(1, len(sequence)))
    return matches, shares
