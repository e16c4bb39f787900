"""The output of `cuegate explain`: whether a row or a video is in the release, why, and its lineage."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from cuegate_assets.common.errors import UsageError
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.review_entries import KEPT, ReviewEntry
from cuegate_assets.pipeline.stage import DatasetDefinition
from cuegate_assets.reports.entry_lookup import ReviewEntryMatches, get_relative_video_path, search_review_entries
from cuegate_assets.reports.row_lineage import describe_row_lineage
from cuegate_assets.review.decisions import ReviewDecisions

_MAX_ENTRIES_SHOWN = 5


def explain_release_status_and_lineage(graph: StageGraph, query: str) -> list[str]:
    """Return lines that describe what `query` matches. The first says whether it is in the release, and why."""
    matches = {dataset_match.dataset.name: dataset_match for dataset_match in search_review_entries(graph, query)}
    summaries, details = [], []
    for dataset in graph.datasets:
        ids = dataset.get_id_aliases(graph.store, get_relative_video_path(dataset, query))
        if match := matches.get(dataset.name):
            ids = (
                [*ids, *match.index_rows["table_ids"].explode()]
                if match.index_rows.height > 1
                else match.index_rows["table_ids"][0].to_list()
            )
        if not (lineage := describe_row_lineage(graph.store, dataset, ids)):
            continue
        entries = (
            match.review_index.load_entries_with_evidence(match.index_rows.head(_MAX_ENTRIES_SHOWN)) if match else []
        )
        summaries.append(
            _explain_match_release_status(graph, match, entries)
            if match
            else _describe_release_status_of_ids(dataset, ids)
        )
        details += [
            f"\nIn {dataset.name}:",
            *_format_review_entry_lines(entries, match.index_rows.height if match else 0),
            *lineage,
        ]
    if not summaries:
        is_pilot = not any(stage.is_release for stage in graph.stages.values())
        pilot_note = " A pilot holds only the rows of its own videos." if is_pilot else ""
        raise UsageError(
            f"Nothing in {graph.store.output} is called {query}.{pilot_note} "
            "Pass an id, a video's path, an annotation as FILE:LINE, or some words of a question."
        )
    return [" ".join(summaries), *details]


def _find_released_row_ids_by_table(dataset: DatasetDefinition, ids: Sequence[str]) -> dict[str, set[str]] | None:
    """Return the ids of the rows that match `ids` in each release table, or None if there is no release."""
    release_directory = next((stage.output_directory for stage in dataset.stages if stage.is_release), None)
    if not (files := sorted(release_directory.glob("data/**/*.parquet")) if release_directory else []):
        return None
    ids_by_table = {}
    for file in files:
        table = pl.scan_parquet(file, glob=False)
        columns = [column for column in dataset.id_columns if column in table.collect_schema()]
        rows = table.select(columns).filter(pl.any_horizontal(pl.all().is_in(list(ids)))).collect()
        if rows.height:
            ids_by_table[file.name.partition("-")[0] if file.parent.name == "data" else file.parent.name] = set(
                rows[columns[0]]
            )
    return ids_by_table


def _describe_release_status(dataset: DatasetDefinition, ids_by_table: dict[str, set[str]] | None) -> str:
    if ids_by_table is None:
        return f"Not in a {dataset.name} release, since none has been written"
    if not ids_by_table:
        return f"Not in the {dataset.name} release"
    return f"In the {dataset.name} release, in {', '.join(ids_by_table)}"


def _describe_release_status_of_ids(dataset: DatasetDefinition, ids: Sequence[str]) -> str:
    """Return the summary for `ids` without a review entry, such as a caption or a partly processed video."""
    return (
        _describe_release_status(dataset, _find_released_row_ids_by_table(dataset, ids)) + ": its way so far is below."
    )


def _explain_match_release_status(graph: StageGraph, match: ReviewEntryMatches, entries: list[ReviewEntry]) -> str:
    """Return one sentence on whether the entries of `match` are in the release, and why."""
    dataset, descriptions = match.dataset, match.review_index.meanings
    ids_by_table = _find_released_row_ids_by_table(dataset, match.index_rows["table_ids"].explode().to_list())
    release_status = _describe_release_status(dataset, ids_by_table)
    if match.index_rows.height > 1:
        counts: Counter[str] = Counter()
        for statuses, row_count in match.index_rows.select("statuses", "rows").iter_rows():
            counts[statuses[0]] += row_count
        kept_count, drop_summary = (
            counts.pop(KEPT, 0),
            ", ".join(f"{reason} {count:,}" for reason, count in counts.most_common()),
        )
        return f"{release_status}: {kept_count:,} rows are kept" + (
            f", and the rest is left out as {drop_summary}." if drop_summary else "."
        )
    (entry,) = entries
    if KEPT not in entry.statuses:
        reasons = "; ".join(f"{status} ({descriptions[status]})" for status in entry.statuses)
        return (
            f"{release_status}, but left out of {dataset.training_table} as {reasons}."
            if ids_by_table
            else f"{release_status}: {reasons}."
        )
    decisions = ReviewDecisions(graph.settings.decisions, dataset.name)
    if any(
        decisions.is_marked_wrong(target.id, target.about)
        for target in entry.all_review_targets
        if target.kind != "cue"
    ):
        return f"{release_status}: it has been marked wrong, and the next `cuegate run` leaves it out."
    return (
        f"{release_status}: it passed every stage."
        if ids_by_table != {}
        else f"{release_status} yet: it is kept, and the release is older."
    )


def _format_review_entry_lines(entries: list[ReviewEntry], match_count: int) -> Iterator[str]:
    """Yield the lines of one entry in full, or one line for each of several `entries`."""
    for entry in entries:
        if match_count > 1:
            yield f"  {entry.title}: {', '.join(entry.statuses)}"
            continue
        yield from (entry.title, *(player.label for player in entry.players))
        for panel in entry.panels:
            yield f"  {panel.heading}" + (f" [{panel.subject.id}]" if panel.subject else "")
            yield from (f"      {note}" for note in panel.notes)
    if match_count > len(entries):
        yield f"  and {match_count - len(entries):,} more"
    if entries:
        yield ""
