"""Finding the input files in a directory, without CueGate's own output, and detecting changes to them."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cuegate_assets.common.files import TEMP_NAME_PATTERN, get_file_stat
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.manifest import MANIFEST_NAME, OutputManifestFileEntry, read_output_manifest
from cuegate_assets.common.output_directory import BACKUP_PATH_PATTERN
from cuegate_assets.config.models import ROLES

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".flv", ".wmv", ".ogv", ".3gp"),
)
CLIP_NAME = re.compile(r"(?P<dataset>\w+)-[0-9a-f]{20}\.mp4")
_CACHED_MEDIA_NAME = re.compile(r"[0-9a-f]{32}\.(mp4|jpg)")
# Locks, run history, logs and caches change in place, so no manifest lists them.
_STATE_PATH = re.compile(
    rf"/(\.lock|\.[^/]+\.(cuegate-)?lock|\.runs/[^/]+|logs/({'|'.join(ROLES)})\.log"
    r"|dagster/(\.run\.lock|dagster\.yaml|(history|schedules|storage|\.\w+)/.*))$"
)


def list_input_video_paths(video_root: Path) -> list[str]:
    """Return the relative paths of the user's videos under `root`, following links and skipping hidden files.

    An unreadable subdirectory is listed as `name/`, so that it can be accounted for.
    """
    return sorted(_iter_input_files_recursively(video_root, "", (), {}, videos_only=True))


def list_input_files(video_root: Path) -> list[Path]:
    """Return the paths of all of the user's files under `root`, including hidden files."""
    paths = (
        video_root / name for name in sorted(_iter_input_files_recursively(video_root, "", (), {}, videos_only=False))
    )
    return [path for path in paths if not _is_runtime_state_file(path)]


def _is_runtime_state_file(path: Path) -> bool:
    is_cache = path.suffix.startswith((".sqlite", ".opening")) and path.with_name(f".{path.stem}.cuegate-lock").exists()
    return is_cache or _STATE_PATH.search(path.as_posix()) is not None


def _iter_input_files_recursively(
    directory: Path,
    prefix: str,
    ancestors: tuple[Path, ...],
    generated: Mapping[str, list[OutputManifestFileEntry]],
    *,
    videos_only: bool,
) -> Iterator[str]:
    """Yield `prefix` + the path of each input file. `generated` has the ancestors' manifest entries by such paths."""
    real_directory = directory.resolve()
    if real_directory in ancestors or (ancestors and BACKUP_PATH_PATTERN.search(real_directory.as_posix())):
        return
    with os.scandir(directory) as iterator:
        children = list(iterator)
    # Read after the scan: a concurrent writer lists each file before it creates it.
    manifest = read_output_manifest(directory) if any(child.name == MANIFEST_NAME for child in children) else None
    if manifest:
        generated = {**generated, **{prefix + name: entries for name, entries in manifest.items()}}
    for child in children:
        name = prefix + child.name
        if child.name.startswith(".") and (videos_only or _is_manifest_or_temp_file(child.name)):
            continue
        try:
            if child.is_dir():
                parents = (*ancestors, real_directory)
                yield from _iter_input_files_recursively(
                    Path(child), f"{name}/", parents, generated, videos_only=videos_only
                )
                continue
        except PermissionError:
            yield f"{name}/"
            continue
        except OSError:
            if child.is_symlink() and not os.path.exists(child):  # a link loop, or a link through a regular file
                continue
            raise
        if videos_only and not name.lower().endswith(VIDEO_SUFFIXES):
            continue
        if name in generated and _matches_manifest_file_size(child, generated[name]):
            continue
        if manifest is not None or not _is_generated_media_without_manifest(real_directory, child.name):
            yield name


def _matches_manifest_file_size(child: os.DirEntry[str], entries: list[OutputManifestFileEntry]) -> bool:
    """Return whether `child` has a listed size. Hashing would read every clip of a copied directory at each scan."""
    file_stat = get_file_stat(child.path)
    return file_stat is not None and any(entry.size == file_stat.size for entry in entries)


def _is_manifest_or_temp_file(name: str) -> bool:
    return name == MANIFEST_NAME or TEMP_NAME_PATTERN.fullmatch(name) is not None


def _is_generated_media_without_manifest(directory: Path, name: str) -> bool:
    """Return whether `name` is cached review media, or a clip that `localize` wrote without a manifest."""
    if directory.name == "media" and _CACHED_MEDIA_NAME.fullmatch(name):
        return (directory.parent / "videos.sqlite").exists()
    if directory.name == "clips" and (match := CLIP_NAME.fullmatch(name)):
        return (directory.parent / f"{match['dataset']}_settings.json").exists()
    return False


def is_non_hidden_video_path(name: str) -> bool:
    """Return whether `list_input_video_paths` would include a file with the relative path `name`."""
    return name.lower().endswith(VIDEO_SUFFIXES) and "/." not in f"/{name}"


def compute_video_directory_digest(video_root: Path) -> str | None:
    """Return a hash that changes when any video under `root` does, or None if `root` is not a directory."""
    if not video_root.is_dir():
        return None
    return compute_digest(
        [(name, get_file_stat(f"{video_root}/{name}")) for name in list_input_video_paths(video_root)]
    )
