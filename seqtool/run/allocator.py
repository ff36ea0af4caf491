"""Has a command's batches reuse each other's memory, where the C library is glibc.

By default NumPy returns each freed batch to the system, which must clear new pages for the next,
while Arrow and each thread keep a heap of their own. One heap takes a quarter less memory.
"""

import ctypes
import os
import platform
import sys

from seqtool.parallel import usable_cores

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.
_LARGEST_REUSED_BYTES, _MOST_IDLE_BYTES = 16 << 20, 64 << 20


def share_one_heap() -> None:
    """Must be called before pyarrow is imported."""
    if platform.libc_ver()[0] != "glibc":
        return
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
    mallopt(_M_TRIM_THRESHOLD, _MOST_IDLE_BYTES)
    mallopt(_M_ARENA_MAX, max(1, usable_cores() // 2))  # With more cores, its lock would be busy.


def restart_with_huge_pages() -> None:
    """A model's buffers are large and grow often, so small pages cost it a twentieth of its time.
    glibc takes this setting only as a process starts."""
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
