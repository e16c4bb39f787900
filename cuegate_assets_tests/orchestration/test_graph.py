import dagster as dg
import pytest

from cuegate_assets.orchestration.factory import build_definitions

EXPECTED_LINEAGE = """
videos: multihop_benchmarks video_folder
video_splits: verifiable_qa videos
captions_1080p: videos
passages: captions_1080p videos
scenes: captions_1080p passages
facts: captions_1080p passages scenes
scene_checks: facts passages scenes videos
pixel_checks: facts passages scene_checks videos
candidates: passages pixel_checks scene_checks videos
judge_verdicts: candidates captions_1080p multihop_rejections passages pixel_checks
solver_trials: judge_verdicts videos
keepers: captions_1080p solver_trials video_splits videos
blind_trials: keepers videos
caption_probes: captions_1080p videos
multihop_drops: candidates captions_1080p facts judge_verdicts keepers passages pixel_checks \
scene_checks scenes solver_trials video_splits videos
multihop_review: candidates keepers multihop_drops pixel_checks videos
multihop_release: blind_trials candidates captions_1080p keepers multihop_marks multihop_review videos
multihop_training: multihop_release
annotations: annotation_files
verifiable_qa: annotations video_root
pass_rates: verifiable_qa
base_pool: pass_rates streaming_rejections verifiable_qa
streaming_drops: annotations base_pool pass_rates verifiable_qa
preflight: base_pool
benchmark_overlaps: base_pool benchmark_files
known_issues: base_pool
exclusions: base_pool benchmark_overlaps known_issues preflight verifiable_qa
cues: base_pool preflight streaming_rejections
cue_trials: base_pool cues
teacher_trials: base_pool cues
grpo: base_pool exclusions preflight
validation: base_pool exclusions preflight
legacy: base_pool cues exclusions preflight
current: base_pool cues exclusions preflight
guessable_rows: base_pool exclusions
balanced: base_pool cues exclusions guessable_rows preflight
streaming_review: annotations base_pool cues current exclusions pass_rates validation verifiable_qa
streaming_release: balanced base_pool cue_trials cues current exclusions grpo known_issues legacy \
streaming_marks streaming_review teacher_trials validation verifiable_qa
streaming_training: streaming_release
"""


@pytest.fixture(scope="module")
def definitions():
    from cuegate_assets.definitions import defs

    return defs


def test_asset_graph_matches_expected_lineage(definitions):
    graph = definitions.resolve_asset_graph()
    actual_lineage = [
        f"{key.path[0]}: {' '.join(sorted(parent.path[0] for parent in graph.get(key).parent_keys))}"
        for key in graph.materializable_asset_keys
    ]
    assert sorted(actual_lineage) == sorted(EXPECTED_LINEAGE.strip().splitlines())


def test_schedule_runs_only_checks_and_rebuild_sensors_are_off_by_default(definitions):
    assert all(node.name.startswith("check_") for node in definitions.resolve_job_def("checks").nodes)
    running_sensors = [
        sensor.name for sensor in definitions.sensors if sensor.default_status == dg.DefaultSensorStatus.RUNNING
    ]
    assert running_sensors == ["watch_sources"]


def test_every_asset_reports_row_count_preview_and_data_version(built):
    with dg.DagsterInstance.from_config(str(built.store.output / "dagster")) as instance:
        for name, table_metadata in built.store.read_all_metadata().items():
            event = instance.get_latest_materialization_event(dg.AssetKey(name)).asset_materialization
            assert event.metadata["dagster/row_count"].value == built.read_table(name).height
            assert event.tags["dagster/data_version"] == table_metadata.data_version
            assert ("preview" if table_metadata.rows else "empty_because") in event.metadata
        keepers = instance.get_latest_materialization_event(dg.AssetKey("keepers")).asset_materialization.metadata
    assert "n=" in keepers["then_rate"].value
    assert keepers["funnel"].records[2].data["kept"] == "12 segments"
    assert len(built.store.read_all_metadata()) == sum(
        "_training:" not in line for line in EXPECTED_LINEAGE.strip().splitlines()
    )


def test_rebuild_sensor_waits_until_sources_are_stable(project):
    sensor = build_definitions(project.with_stories(1).settings).resolve_sensor_def("build_multihop_on_change")
    first_tick = sensor(dg.build_sensor_context())
    assert first_tick.run_requests == []
    assert len(sensor(dg.build_sensor_context(cursor=first_tick.cursor)).run_requests) == 1
    project.with_stories(2)
    assert sensor(dg.build_sensor_context(cursor=first_tick.cursor)).run_requests == []


def test_code_version_depends_on_role_model_but_not_base_url(project):
    def get_code_versions():
        graph = build_definitions(project.settings).resolve_asset_graph()
        return {(key.path[0], graph.get(key).code_version) for key in graph.materializable_asset_keys}

    project.with_stories(0).with_annotation_records([])
    versions_before = get_code_versions()
    project.raw_settings["models"]["default"]["base_url"] = "http://127.0.0.1:1/v1"
    assert get_code_versions() == versions_before
    project.raw_settings["models"]["judge"] = project.raw_settings["models"]["default"] | {"model": "another"}
    assert {name for name, _ in get_code_versions() - versions_before} == {"judge_verdicts", "cues"}


def test_no_check_passes_on_empty_output_directory(project):
    job = build_definitions(project.with_stories(0).with_annotation_records([]).settings).resolve_job_def("checks")
    results = job.execute_in_process().get_asset_check_evaluations()
    assert len(results) > 100
    assert {result.passed for result in results} == {False}


def test_unknown_check_status_does_not_pass_in_dagster_or_dataset_card(built):
    with dg.DagsterInstance.from_config(str(built.store.output / "dagster")) as instance:
        events = instance.all_logs(instance.get_runs()[0].run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    results = [event.dagster_event.event_specific_data for event in events]
    assert {(result.metadata["status"].value, result.passed) for result in results} == {
        ("pass", True),
        ("warn", False),
        ("unknown", False),
    }
    card = (built.store.output / "release/multihop/README.md").read_text()
    assert "`blind_solver_rate` on `keepers` is unknown" in card


def test_asset_kinds_show_roles_and_gpu_use(project):
    project.with_stories(0).raw_settings["models"]["judge"] = {"backend": "vllm", "model": "big", "gpus": [1]}
    definitions = build_definitions(project.settings)
    kinds = {name: definitions.resolve_asset_graph().get(dg.AssetKey(name)).kinds for name in project.graph.stages}
    assert (kinds["facts"], kinds["judge_verdicts"]) == ({"generator", "model"}, {"judge", "gpu"})
    assert kinds["keepers"] == {"parquet", "train_on_this"}
    assert (definitions.resources["judge"].backend, definitions.resources["judge"].gpus) == ("vllm", [1])


def test_model_override_in_run_config_is_rejected(project):
    job = build_definitions(project.with_stories(1).settings).resolve_job_def("multihop")
    with pytest.raises(dg.Failure, match="only base_url may differ from the settings"):
        job.execute_in_process({"resources": {"captioner": {"config": {"model": "another"}}}})
