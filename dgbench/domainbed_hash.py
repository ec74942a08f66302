"""The hash from which DomainBed seeds its splits and its random search."""

import hashlib


def seed_hash(*parts: int | str | list[int]) -> int:
    """Of the text that Python prints for the tuple, so the numbers must be Python's own and not NumPy's."""
    return int(hashlib.md5(str(parts).encode(), usedforsecurity=False).hexdigest(), 16) % 2**31
