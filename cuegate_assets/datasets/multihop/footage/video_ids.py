"""The ids of multi-hop videos. Every seed and every later id derives from a video's id."""

from pathlib import PurePosixPath

from cuegate_assets.common.hashing import compute_digest


def derive_video_id_from_hash(content_hash: str) -> str:
    """Return the id of a usable video, which does not depend on its path."""
    return f"v-{content_hash[:16]}"


def derive_file_id_from_path(path: str) -> str:
    """Return the id of a dropped file, which may be unreadable or have the content hash of another."""
    return f"{PurePosixPath(path).stem}-{compute_digest(path)[:8]}"
