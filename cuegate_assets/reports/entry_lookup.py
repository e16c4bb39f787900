"""Lookup of review entries by id, video path, `file:line` or question text."""

import os
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.review_entries import ReviewFilter, ReviewIndex
from cuegate_assets.pipeline.stage import DatasetDefinition


class ReviewEntryMatches(NamedTuple):
    """The entries of one dataset that match a query."""

    dataset: DatasetDefinition
    review_index: ReviewIndex
    index_rows: pl.DataFrame  # the matching rows of the index


def search_review_entries(graph: StageGraph, query: str) -> list[ReviewEntryMatches]:
    """Return the matches of `query` in each dataset. The text is searched only if no id, path or alias matches."""
    review_indexes = [(dataset, dataset.load_review_index(graph.store)) for dataset in graph.datasets]
    for find in (_find_review_entries_by_id, _find_review_entries_by_path_or_alias, _find_review_entries_by_text):
        matches = [
            ReviewEntryMatches(dataset, review_index, find(dataset, review_index, query))
            for dataset, review_index in review_indexes
        ]
        if matches := [match for match in matches if match.index_rows.height]:
            return matches
    return []


def _find_review_entries_by_id(_: DatasetDefinition, review_index: ReviewIndex, query: str) -> pl.DataFrame:
    return review_index.filter_index(ReviewFilter(row=query)) if query else review_index.index.clear()


def _find_review_entries_by_path_or_alias(
    dataset: DatasetDefinition, review_index: ReviewIndex, query: str
) -> pl.DataFrame:
    video, names, path = pl.col("video"), pl.col("names").list, get_relative_video_path(dataset, query)
    exact_matches = review_index.index.filter(
        (video == path) | names.contains(query) | names.contains(os.path.basename(query))
    )
    return exact_matches if exact_matches.height else review_index.index.filter(video.str.ends_with(f"/{path}"))


def _find_review_entries_by_text(_: DatasetDefinition, review_index: ReviewIndex, query: str) -> pl.DataFrame:
    return review_index.filter_index(ReviewFilter(search=query)) if query.strip() else review_index.index.clear()


def get_relative_video_path(dataset: DatasetDefinition, query: str) -> str:
    """Return `query` relative to the video root of `dataset` if it is a path under it, or else without `./`."""
    for video_root in (video_root for source in dataset.sources for video_root in source.video_folders):
        for path in (Path(os.path.abspath(query)), Path(os.path.realpath(query))):
            if path.is_relative_to(video_root) and os.path.lexists(path):
                return path.relative_to(video_root).as_posix()
    return query.removeprefix("./")
