"""The constants of a window's hash. Users store the hashes, so none of this may ever change.

docs/windows.md defines the format. `hashes.h` and `hashes.cu` repeat these constants.
"""

PRIME = 2**61 - 1
BASE = 0x09E3779B97F4A7C7  # A primitive root of PRIME.
HIGH_WEIGHT = 0x06A09E667F3BCC90  # Multiplies a token's upper 32 bits.
SCRAMBLERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's.
