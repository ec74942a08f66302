"""Keeps freed memory in the process, for the next step to use.

glibc hands every large tensor back to the system when it is freed, and the next step pays a page fault for each
4 KB of it again.
"""

import ctypes
import os
import platform
from contextlib import suppress
from functools import cache

import numpy as np

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_NEVER = -1
_HUGE_PAGE_BYTES = 6 << 30


@cache
def keep_freed_memory() -> None:
    """For the rest of the process. Does nothing without glibc, or if the user has tuned its allocator."""
    tuned = "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", "") or "MALLOC_MMAP_MAX_" in os.environ
    if platform.libc_ver()[0] == "glibc" and not tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, _NEVER)
        # NumPy asks Linux for 2 MB pages under a large array. This one is never touched, so it takes no memory, and
        # once it is freed, tensors get its addresses.
        with suppress(MemoryError):
            np.empty(_HUGE_PAGE_BYTES, np.uint8)
