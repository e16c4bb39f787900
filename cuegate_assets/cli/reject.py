"""`cuegate reject`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cuegate_assets.cli.options import config_option, load_existing_build_graph, pilot_option
from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.text import escape_control_characters

if TYPE_CHECKING:
    from cuegate_assets.pipeline.graph import StageGraph
    from cuegate_assets.pipeline.review_entries import ReviewTarget


@click.command("reject")
@click.argument("ids", nargs=-1, required=True)
@config_option
@pilot_option
@click.option("--undo", is_flag=True, help="Remove the mark.")
def run_reject_command(ids: tuple[str, ...], config: Path | None, pilot: bool, undo: bool) -> None:
    """Mark rows, facts or cues as wrong, to exclude them from the next run."""
    from cuegate_assets.review.decisions import append_review_decisions, create_review_decision

    graph = load_existing_build_graph(config, pilot=pilot)
    targets = [
        _find_review_target(graph, name) for name in ids
    ]  # resolved first, so that an invalid id records nothing
    append_review_decisions(
        graph.settings.decisions,
        [
            create_review_decision(target, dataset, "unmarked" if undo else "wrong", video=video)
            for dataset, video, target in targets
        ],
    )
    for *_, target in targets:
        click.echo(
            escape_control_characters(f"The {target.kind} {target.id} is {'no longer ' if undo else ''}marked wrong.")
        )
    click.echo(f"That is saved in {graph.settings.decisions}. `cuegate run` applies it.")


def _find_review_target(graph: "StageGraph", query: str) -> tuple[str, str | None, "ReviewTarget"]:
    """Return the dataset name, video path and review target of the one row, fact or cue that `query` matches."""
    from cuegate_assets.reports.entry_lookup import search_review_entries

    matches = search_review_entries(graph, query)
    entries = [
        (match.dataset.name, entry)
        for match in matches
        for entry in match.review_index.load_entries_with_evidence(match.index_rows.head(2))
    ]
    for dataset, entry in entries:
        for target in entry.all_review_targets:
            if target.id == query:
                return dataset, entry.video, target
    if len(entries) > 1:
        match_count = sum(match.index_rows.height for match in matches)
        raise UsageError(f"{query} matches {match_count:,} entries. Pass the id of one; `cuegate explain` lists them.")
    if not entries:
        raise UsageError(f"No entry in {graph.store.output} matches {query}. Pass the id of a row, a fact or a cue.")
    ((dataset, entry),) = entries
    if not entry.subject:
        raise UsageError(f"{query} is already excluded, with status {', '.join(entry.statuses)}.")
    return dataset, entry.video, entry.subject
