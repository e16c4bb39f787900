import json
import os
import shutil
import socket

import pytest
from click.testing import CliRunner

from cuegate_assets.cli import main
from cuegate_assets_tests.support.project import SyntheticProject, build_annotation_record


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_init_writes_settings_and_never_overwrites(tmp_path):
    assert invoke_cli("init", tmp_path / "new").exit_code == 0
    assert invoke_cli("init", tmp_path / "new").exit_code == 2
    result = invoke_cli("run", "--config", tmp_path / "new/cuegate.yaml")
    assert result.exit_code == 2
    assert "multihop.videos: no such directory" in result.output


def test_run_summary_shows_funnel_checks_sample_and_paths(project):
    result = project.with_stories(1).run_cli_subprocess("run", "keepers")
    assert result.returncode == 0
    for expected in ("judge_verdicts", "surplus", "then_rate", "too few to tell", "A row of keepers", "out/tables"):
        assert expected in result.stdout


def test_unreachable_server_prints_one_error_and_leaves_tables_unchanged(project):
    project.with_stories(1).build_stages()
    before = project.read_data_files()
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        project.raw_settings["models"]["default"] = {
            "base_url": f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}/v1",
            "model": "new",
        }
        result, plan_result = project.run_cli_subprocess("run"), invoke_cli("plan", "--config", project.config_path)
    assert (result.returncode, result.stderr.count("Error"), "Traceback" in result.stderr) == (1, 1, False)
    assert "The captioner's server at http://127.0.0.1" in result.stderr
    assert plan_result.exit_code == 2
    assert project.read_data_files() == before


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [(["keepr"], "no asset called keepr"), (["facts"], "No model is set for the captioner")],
)
def test_usage_error_exits_before_any_stage_runs(project, arguments, expected_message):
    project.with_stories(1).raw_settings["models"] = {}
    result = invoke_cli("run", *arguments, "--config", project.write_config())
    assert (result.exit_code, expected_message in result.output, project.store.read_all_metadata()) == (2, True, {})


def test_empty_stages_report_reason_and_block_release(project):
    project.with_stories(1, scenes=1).with_annotation_records([])
    result = project.run_cli_subprocess("run")
    assert (result.returncode, "Traceback" in result.stderr, "failed:" in result.stderr) == (1, False, False)
    assert "too_short 1" in result.stderr
    assert "annotations had no input" in result.stderr
    assert (project.read_table("keepers").height, "hops" in project.read_table("keepers")) == (0, True)
    assert (project.read_table("current").height, "teacher_prompt" in project.read_table("current")) == (0, True)
    assert not list(project.store.output.glob("release/*"))


def test_terminal_control_characters_in_question_are_escaped(project):
    project.with_annotation_records(
        [build_annotation_record("a.mp4", 3, "Is it \x1b]0;owned\x07\x1b[2Jon?", "yes", "Binary")]
    )
    for arguments in (["run", "current"], ["explain", "a.mp4"]):
        output = invoke_cli(*arguments, "--config", project.write_config()).output
        assert r"Is it \x1b]0;owned\x07" in output


@pytest.mark.parametrize("command", ["run", "ui"])
def test_invalid_cron_expression_is_usage_error(project, command):
    project.with_stories(0).raw_settings["check_schedule"] = "0 25 * * *"
    result = invoke_cli(command, "--config", project.write_config())
    assert (result.exit_code, "check_schedule: '0 25 * * *' is not a valid cron" in result.output) == (2, True)


def test_corrupt_run_history_error_names_directories_to_delete(project):
    project.with_stories(1).run_with_dagster("videos")
    os.truncate(project.store.output / "dagster/history/runs.db", 5000)
    result = project.run_cli_subprocess("run", "passages")
    assert (result.returncode, result.stderr.count("\n"), "out/dagster is damaged" in result.stderr) == (1, 1, True)
    assert all(f"out/dagster/{name}" in result.stderr for name in ("history", "schedules"))


def test_explain_shows_drop_reason_for_video_without_candidates(project):
    project.with_stories(1, scenes=1).build_stages("multihop_drops")
    assert (
        "passages: dropped as too_short" in invoke_cli("explain", "story0.mp4", "--config", project.config_path).output
    )


def test_compare_lists_every_setting_that_differs(built, tmp_path, server):
    other_project = SyntheticProject(tmp_path, server.url).with_both_datasets()
    shutil.copytree(built.store.output / "cache", other_project.store.output / "cache")
    other_project.raw_settings["multihop"]["questions"] = {"per_video": 2}
    other_project.raw_settings["models"]["solver"] = {"base_url": server.url, "model": "stronger"}
    other_project.build_stages()
    output = invoke_cli("compare", built.store.output, other_project.store.output).output
    changes = ("questions.per_video", "models.solver.model", "2 things differ", "keepers: only in this build")
    for expected in ("judge_verdicts: surplus", "keepers: then_rate", "Kind of hop", "requests,", "for one", *changes):
        assert expected in output


def test_audit_statuses_match_asset_checks(built):
    for table in ("keepers", "current"):
        audit_checks = json.loads(invoke_cli("audit", built.store.get_table_path(table), "--json").output)["checks"]
        shared_checks = [
            (name, status, text)
            for check_table, name, status, text in built.report.checks
            if check_table == table and name in audit_checks
        ]
        assert len(shared_checks) >= 4
        assert all(audit_checks[name]["status"] == status for name, status, _ in shared_checks)
    assert audit_checks["then_rate"]["status"] == "unknown"
    non_verl_checks = json.loads(invoke_cli("audit", built.store.get_table_path("videos"), "--json").stdout)["checks"]
    assert {check["status"] for check in non_verl_checks.values()} == {"unknown"}
    assert invoke_cli("audit", built.config_path).exit_code == 2


def test_audit_fails_on_rows_without_video(built, tmp_path):
    current = built.read_table("current")
    current.with_columns(current["videos"].list.head(0)).write_parquet(tmp_path / "blind.parquet")
    assert invoke_cli("audit", tmp_path / "blind.parquet").exit_code == 1
