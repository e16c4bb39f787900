"""Hashes and random numbers that depend only on content, never on row order or on the machine."""

import hashlib
import json
import random
from pathlib import Path

_ENCODER = json.JSONEncoder(sort_keys=True, check_circular=False)


def compute_digest(*parts: object) -> str:
    """Return a 128-bit hex hash of JSON-serializable `parts`. Stored cache keys and ids depend on this encoding."""
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()[:32]


def compute_file_digest(path: Path | str) -> str:
    """Return the SHA-256 of the file at `path`, in hex."""
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def create_rng(*parts: object) -> random.Random:
    """Return a random number generator seeded by `parts`."""
    return random.Random(compute_digest(*parts))


def hash_to_fraction(*parts: object) -> float:
    """Return a uniformly distributed number in [0, 1) that depends only on `parts`."""
    return int(compute_digest(*parts)[:12], 16) / 16**12


def is_in_hash_based_sample(fraction: float, *parts: object) -> bool:
    """Return whether the id `parts` is in a sample of size `fraction`, independently of all other ids."""
    return hash_to_fraction(*parts) < fraction
