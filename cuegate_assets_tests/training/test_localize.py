import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import av
import polars as pl
import pyarrow.parquet as pq
import pytest

from cuegate_assets.common.errors import UsageError
from cuegate_assets.datasets.audit import run_checks_on_verl_table
from cuegate_assets.reward import compute_score
from cuegate_assets_tests.support.project import build_annotation_record
from cuegate_assets_tests.support.rendering import read_barcode, write_numbered_video
from cuegate_assets_tests.support.stories import SCENE_NAME_PATTERN, get_scene_truth, read_scene_code
from cuegate_assets_tests.support.trainer_loading import READER_BACKENDS, load_frame_numbers, load_video_entry
from cuegate_assets_tests.support.waiting import wait_until


def read_parquet_rows(path):
    return pl.read_parquet(path).to_dicts()


def build_localize_command(project, *options):
    release, video_root, output = (project.directory / name for name in ("out/release/streaming", "clips", "local"))
    return [
        sys.executable,
        "-m",
        "cuegate_assets",
        "localize",
        release,
        "--video-root",
        video_root,
        "--output",
        output,
        *options,
    ]


@pytest.fixture
def offset_window_project(project, server):
    """Build a project with an MP4, and an MKV that needs a clip. Each has a 5 to 35 s window, cued at 20 to 22 s."""
    server.script.reply_to_cue = lambda text, body: json.dumps({"cue": "Look at the middle between 0:20 and 22 s."})
    project.with_annotation_records([build_annotation_record("a.mp4", 35), build_annotation_record("b.mkv", 35)], ())
    for name in ("a.mp4", "b.mkv"):
        write_numbered_video(project.directory / "clips" / name, range(400), fps=10)
    project.build_stages()
    return project


def test_both_datasets_share_one_schema_and_arguments(built, tmp_path):
    built.localize_dataset("multihop", tmp_path)
    result = built.localize_dataset("streaming", tmp_path)
    assert {path.stem: row_count for path, row_count in result.row_counts.items()} == {
        "streaming_current": 3,
        "streaming_validation": 1,
        "streaming_balanced": 3,
        "streaming_legacy": 5,
        "streaming_grpo": 4,
    }
    assert result.omitted_counts[tmp_path / "streaming_legacy.parquet"].total() == 1
    assert len({str(pq.read_schema(path)) for path in tmp_path.glob("*.parquet")}) == 1
    files = [str(tmp_path / f"{name}.parquet") for name in ("multihop_train", "streaming_balanced")]
    assert json.loads(result.arguments[0].removeprefix("data.train_files=")) == files
    assert "streaming_current" in built.localize_dataset("streaming", tmp_path, table="current").arguments[0]
    assert [run_checks_on_verl_table(Path(path))["integrity"].status for path in files] == ["pass", "pass"]
    for index, row in enumerate(read_parquet_rows(files[1])):
        assert row["extra_info"]["index"] == index
        assert load_frame_numbers(row["videos"][0])[-1] == 10 * row["clip"]["spans"][0]["end"]


def test_release_row_references_source_only_if_it_loads_correctly(offset_window_project):
    source_entry, clip_entry = (row["videos"][0] for row in offset_window_project.read_table("current").to_dicts())
    assert source_entry == {"video": "a.mp4", "video_start": 5, "video_end": 35}
    assert (clip_entry["video"].startswith("clips/"), clip_entry["video_start"], clip_entry["video_end"]) == (
        True,
        0,
        30,
    )
    offset_window_project.localize_dataset("streaming")
    for reader in READER_BACKENDS:
        frame_numbers = load_frame_numbers(
            clip_entry
            | {"video": str(offset_window_project.directory / "local" / clip_entry["video"]), "min_pixels": 4096},
            reader,
        )
        assert (frame_numbers[0], frame_numbers[-1]) == (50, 350)


@pytest.mark.parametrize(
    ("clips", "expected_cue", "expected_row_count"), [(True, "0:15 and 17 s", 2), (False, "0:20 and 22 s", 1)]
)
def test_localized_cue_timestamp_refers_to_same_frame(offset_window_project, clips, expected_cue, expected_row_count):
    result = offset_window_project.localize_dataset("streaming", clips=clips)
    table = offset_window_project.directory / "local/streaming_current.parquet"
    assert (result.row_counts[table], result.omitted_counts[table].total()) == (
        expected_row_count,
        2 - expected_row_count,
    )
    for row in read_parquet_rows(table):
        assert expected_cue in row["teacher_prompt"][0]["content"]
        cue_time = float(re.search(r"(\d+) s", row["cue_text"])[1])
        _, frame = min(
            zip(*load_video_entry(row["videos"][0])[::-1], strict=True), key=lambda pair: abs(pair[0] - cue_time)
        )
        assert read_barcode(frame) == pytest.approx(220, abs=3)


@pytest.mark.parametrize("trainer", ["swift", "easyr1", "llamafactory"])
def test_trainer_without_window_support_requires_clips(built, tmp_path, trainer):
    result = built.localize_dataset("streaming", tmp_path, format=trainer)
    first_row = json.loads(next(iter(result.row_counts)).read_text().splitlines()[0])
    assert first_row["videos"][0].startswith(str(tmp_path / "clips"))
    no_clips_result = subprocess.run(
        build_localize_command(built, "--format", trainer, "--no-clips"), capture_output=True, text=True
    )
    assert (no_clips_result.returncode, "would ignore each row's window" in no_clips_result.stderr) == (2, True)


def test_worked_solution_scores_one_and_cites_evidence_times(built, tmp_path):
    result = built.localize_dataset("multihop", tmp_path, format="llamafactory")
    lines = next(iter(result.row_counts)).read_text().splitlines()
    for line, keeper in zip(lines, built.read_table("keepers").to_dicts(), strict=True):
        reply = json.loads(line)["messages"][1]["content"]
        assert compute_score(solution_str=reply, ground_truth=keeper["answer"]) == 1
        frames, times = load_video_entry({"video": json.loads(line)["videos"][0], "nframes": 18, "min_pixels": 4096})
        for hop, text in zip(keeper["hops"], reply.splitlines(), strict=False):
            evidence_times = [float(time) for time in re.findall(r"from ([\d.]+) s", text)]
            evidence_frames = [
                frames[min(range(18), key=lambda n, time=time: abs(times[n] - time))] for time in evidence_times
            ]
            subjects = [get_scene_truth(read_scene_code(frame))["subject"] for frame in evidence_frames]
            assert subjects == list(dict.fromkeys(SCENE_NAME_PATTERN.findall(hop["condition"])))


@pytest.mark.parametrize("reduced_policy", [{"fps": 0.5}, {"max_frames": 8}, {"max_pixels": 4096}])
def test_reduced_frame_policy_for_multihop_requires_force(built, tmp_path, reduced_policy):
    with pytest.raises(UsageError, match="than the facts were confirmed in"):
        built.localize_dataset("multihop", tmp_path, **reduced_policy)
    assert built.localize_dataset("multihop", tmp_path, force=True, **reduced_policy).row_counts


def test_changed_frame_policy_replaces_clips_and_dependent_tables(built, tmp_path):
    built.localize_dataset("streaming", tmp_path, format="swift")
    built.localize_dataset("multihop", tmp_path)
    built.localize_dataset("streaming", tmp_path, fps=4)
    assert len(load_video_entry(read_parquet_rows(tmp_path / "streaming_current.parquet")[0]["videos"][0])[0]) == 12
    assert not list(tmp_path.glob("*.jsonl"))
    assert len(load_video_entry(read_parquet_rows(tmp_path / "multihop_train.parquet")[0]["videos"][0])[0]) == 18


def test_missing_source_modified_source_and_modified_release_are_rejected(copy_of_built):
    project, source = copy_of_built, copy_of_built.directory / "stories/story0.mp4"
    source.unlink()
    with pytest.raises(UsageError, match=r"1 of 2 videos are missing, such as .*story0.mp4"):
        project.localize_dataset("multihop")
    shutil.copy(source.with_name("story1.mp4"), source)
    with pytest.raises(UsageError, match=r"not the files that the release was built from, such as .*story0.mp4"):
        project.localize_dataset("multihop")
    next((project.store.output / "release/multihop").glob("data/*")).write_text("cut")
    with pytest.raises(UsageError, match="differs from the manifest"):
        project.localize_dataset("multihop")
    assert not list(project.directory.glob("local/[!.]*"))


def test_full_disk_prints_one_error_and_leaves_no_clip(offset_window_project):
    def limit_file_size_to_fit_only_cache():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    process = subprocess.run(
        build_localize_command(offset_window_project),
        capture_output=True,
        text=True,
        preexec_fn=limit_file_size_to_fit_only_cache,
    )
    (message,) = process.stderr.splitlines()
    assert (process.returncode, "local/clips" in message, "Is the disk full?" in message) == (1, True, True)
    assert not list(offset_window_project.directory.glob("local/clips/*"))


def test_killed_run_resumes_and_leaves_no_partial_clip(project):
    names = [f"{number}.mp4" for number in range(12)]
    project.with_annotation_records(
        [build_annotation_record(name, time) for name in names for time in (4, 5)], names
    ).build_stages()
    clips = project.directory / "local/clips"
    with subprocess.Popen(
        build_localize_command(project, "--workers", "1", "--fps", "10"), start_new_session=True
    ) as process:
        wait_until(lambda: any(clips.glob("*.mp4")))
        os.killpg(process.pid, signal.SIGKILL)
    completed_mtimes = {path: path.stat().st_mtime_ns for path in clips.glob("*.mp4")}
    assert len(completed_mtimes) < 24
    assert not list(project.directory.glob("local/*.parquet"))
    project.localize_dataset("streaming", fps=10)
    assert completed_mtimes.items() <= {path: path.stat().st_mtime_ns for path in clips.iterdir()}.items()
    assert sorted(len(list(av.open(path).decode())) for path in clips.glob("*.mp4")) == [40] * 12 + [50] * 12
    assert [path.name for path in clips.glob(".*")] == [".cuegate-manifest"]


def test_training_asset_is_rebuilt_after_clip_is_deleted(copy_of_built):
    project = copy_of_built
    project.raw_settings["training"] = {"format": "swift"}
    assert project.build_stages() == ["multihop_training", "streaming_training"]
    assert project.get_stale_stage_names() == set()
    next(project.store.output.glob("training/streaming/clips/*")).unlink()
    assert project.build_stages() == ["streaming_training"]
    assert project.get_stale_stage_names() == set()
