"""Datasets share stages in one graph, and every release is gated by all of its upstream stages."""

from dataclasses import replace
from typing import Annotated, TypedDict

import polars as pl
import pytest

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.orchestration.factory import build_dagster_definitions_from_graph
from cuegate_assets.orchestration.namespace import DagsterNamespace
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage_directories import OutputFileHashRow
from cuegate_assets.release.publish import ReleaseContents, ReleaseRowFormat, write_release_directory
from cuegate_assets.stages import Check, Outcome, Result, Stage, Table
from cuegate_assets.tables.outcome import BATCH_SIZE, batch_kept_and_dropped_rows
from cuegate_assets_tests.support.execution import execute_stages
from cuegate_assets_tests.support.project import build_annotation_record


class Label(TypedDict):
    label_id: Annotated[int, "The label's index"]


LABELS, RANKS = (Table(name, Label, "One row is one label.") for name in ("labels", "ranks"))


def create_labels(count):
    return batch_kept_and_dropped_rows(LABELS, count, (Label(label_id=index) for index in range(count)))


def rank_labels(labels):
    return Outcome(labels.height, labels.reverse())


def write_release(ranks, provenance, output_directory):
    layout, tables = {"default": {"train": "data/train.parquet"}}, {"data/train.parquet": ranks}
    return write_release_directory(
        ReleaseContents("ranking", {}, tables, RANKS, ReleaseRowFormat("label_id"), layout, {}, FramePolicy()),
        provenance,
        output_directory,
    )


def check_label_count(store):
    count = store.read_metadata("labels").rows
    return Result("pass" if count > 1 else "fail", count, f"{count} labels")


def create_graph(project, label_count, *, declares_shared_stage):
    """Return a graph of both built-in datasets and a third. The third is declared first, and reads `labels`."""
    checks = [Check("label_count", "There are several labels.", check_label_count, blocking=True)]
    shared = Stage(LABELS, create_labels, options={"count": label_count}, checks=checks)
    release = Stage(
        Table("ranking_release", OutputFileHashRow, "One row is one file."),
        write_release,
        inputs=["ranks"],
        output_directory=project.store.output / "release/ranking",
        is_release=True,
        has_funnel=False,
    )
    stages = [release, Stage(RANKS, rank_labels, inputs=["labels"]), *([shared] if declares_shared_stage else [])]
    built_in = (
        project.with_stories(0).with_annotation_records([build_annotation_record("a.mp4")], clips=()).graph.datasets
    )
    third = replace(built_in[0], name="ranking", stages=stages, training_table="ranks")
    return StageGraph(project.settings, [third, *built_in], {"multihop": [shared], "streaming": [shared]})


@pytest.mark.parametrize("declares_shared_stage", [True, False])
def test_third_dataset_shares_a_stage_and_its_release_is_gated(project, declares_shared_stage):
    release_path = project.store.output / "release/ranking/data/train.parquet"
    graph = create_graph(project, 1, declares_shared_stage=declares_shared_stage)
    with pytest.raises(CueGateError, match="label_count fails on labels"):
        execute_stages(FreshnessChecker(graph), graph.resolve_targets_to_stages(["ranking"]))
    assert not release_path.exists()

    graph = create_graph(project, 2 * BATCH_SIZE + 1, declares_shared_stage=declares_shared_stage)
    assert execute_stages(FreshnessChecker(graph), graph.resolve_targets_to_stages(["ranking"])) == [
        "labels",
        "ranks",
        "ranking_release",
    ]
    assert pl.read_parquet(release_path)["label_id"].to_list() == list(range(2 * BATCH_SIZE, -1, -1))
    assert project.store.read_metadata("labels").rows_in == 2 * BATCH_SIZE + 1


def test_shared_stage_is_one_asset_in_every_job(project):
    definitions = build_dagster_definitions_from_graph(
        create_graph(project, 2, declares_shared_stage=True), DagsterNamespace()
    )
    for job_name in ("multihop", "streaming", "ranking"):
        assert "labels" in definitions.resolve_job_def(job_name).graph.node_dict


def test_cycle_is_reported(project):
    project.with_stories(0).stages["multihop"] = [
        Stage(RANKS, rank_labels, inputs=["labels"]),
        Stage(LABELS, create_labels, options={"count": 1}, after=["ranks"]),
    ]
    with pytest.raises(UsageError, match="cycle: ranks → labels → ranks"):
        _ = project.graph
