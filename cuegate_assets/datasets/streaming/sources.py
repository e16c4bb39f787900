"""Declarations of the streaming dataset's external input files."""

from pathlib import Path

from cuegate_assets.datasets.streaming.settings import StreamingSettings
from cuegate_assets.pipeline.stage import Source
from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.listing import is_non_hidden_video_path


def declare_annotations_source(streaming: StreamingSettings) -> Source:
    """Return the source for the files in `streaming.annotations`."""
    paths = [source.path for source in streaming.annotations]
    return Source("annotation_files", "The QA annotations that streaming windows are made from.", paths)


def declare_video_root_source(streaming: StreamingSettings, store: TableStore) -> Source:
    """Return the source for `streaming.video_root`, including annotated files that a directory listing skips."""

    def find_unlisted_videos() -> list[Path]:
        if not store.is_table_intact("annotations"):
            return []
        video_paths = store.read("annotations", "video")["video"].unique()
        return [streaming.video_root / path for path in sorted(video_paths) if not is_non_hidden_video_path(path)]

    return Source(
        "video_root",
        "The videos that the annotations are about.",
        video_folders=[streaming.video_root],
        more_paths=find_unlisted_videos,
    )
