"""A source video, with its cuts and copies, is in the same split in both datasets."""

import shutil

import av
import numpy as np
import pytest

from cuegate_assets_tests.support.project import build_annotation_record, write_json_lines
from cuegate_assets_tests.support.rendering import encode_video_file, render_panning_frame


def write_panning_video(path, seed, seconds=range(12), size=(128, 96)):
    frame_indices = range(seconds.start * 10, seconds.stop * 10)
    return encode_video_file(
        path,
        ((index - frame_indices.start, render_panning_frame(seed, 3 * index, *size)) for index in frame_indices),
        10,
    )


def write_retagged_copy(source, path):
    with av.open(source) as original, av.open(path, "w") as copy:
        copy.metadata["title"] = "another title"
        stream = copy.add_stream_from_template(original.streams.video[0])
        for packet in (packet for packet in original.demux() if packet.size):
            packet.stream = stream
            copy.mux(packet)


def write_fixed_camera_video(path, seed):
    """Write a video of a small square that moves randomly over a static background."""
    generator, frames = np.random.default_rng(seed), []
    for _ in range(120):
        frames.append(render_panning_frame(0, 0).copy())
        left, top = generator.integers(0, 120), generator.integers(0, 88)
        frames[-1][top : top + 8, left : left + 8] = 255
    return encode_video_file(path, enumerate(frames), 10)


@pytest.fixture
def two_dataset_project(project):
    project.with_stories(0).with_annotation_records([], clips=())
    project.raw_settings["streaming"]["annotations"].append({"path": "held.jsonl", "split": "validation"})
    return project


def write_annotations(project, train, validation):
    write_json_lines(project.directory / "qa.jsonl", map(build_annotation_record, train))
    write_json_lines(project.directory / "held.jsonl", map(build_annotation_record, validation))


def build_video_splits(project):
    project.build_stages("video_splits")
    return dict(
        project.read_table("video_splits")
        .join(project.read_table("videos"), "video_id")
        .select("video", "split")
        .rows()
    )


def test_copies_are_dropped_from_videos(project):
    directory = project.with_stories(0).directory / "stories"
    write_panning_video(directory / "z_whole.mp4", 1)
    write_panning_video(directory / "cut.mp4", 1, range(3, 11))
    write_panning_video(directory / "small.mp4", 1, size=(64, 48))
    write_retagged_copy(write_fixed_camera_video(directory / "still.mp4", 0), directory / "tagged.mp4")
    write_fixed_camera_video(directory / "later.mp4", 1)
    write_panning_video(directory / "other.mp4", 2)
    project.build_stages("videos")
    assert set(project.read_table("videos")["video"]) == {"z_whole.mp4", "still.mp4", "later.mp4", "other.mp4"}
    assert project.read_drop_counts("videos") == {"copy": 3}


@pytest.mark.parametrize("validation_fraction", [0, 1])
def test_multihop_videos_follow_the_streaming_split(two_dataset_project, validation_fraction):
    clips, stories = two_dataset_project.directory / "clips", two_dataset_project.directory / "stories"
    for seed, name in enumerate(("trained", "held", "torn", "alone")):
        write_panning_video(stories / f"{name}.mp4", seed, range(20))
    write_panning_video(clips / "1.mp4", 0, range(2, 10), (64, 48))
    write_panning_video(clips / "2.mp4", 1, range(5, 15))
    write_panning_video(clips / "3.mp4", 2, range(8))
    write_panning_video(clips / "4.mp4", 2, range(12, 20))
    write_annotations(two_dataset_project, ["1.mp4", "3.mp4"], ["2.mp4", "4.mp4"])
    two_dataset_project.raw_settings["multihop"]["validation_fraction"] = validation_fraction
    assert build_video_splits(two_dataset_project) == {
        "trained.mp4": "train",
        "held.mp4": "validation",
        "alone.mp4": ("train", "validation")[validation_fraction],
    }
    assert two_dataset_project.read_drop_counts("video_splits") == {"in_both_splits": 1}


def test_validation_copy_of_training_video_is_excluded_but_other_fixed_camera_recording_is_kept(two_dataset_project):
    clips = two_dataset_project.directory / "clips"
    write_panning_video(clips / "a.mp4", 1)
    write_panning_video(clips / "reencoded.mp4", 1, range(1, 11), (64, 48))
    write_retagged_copy(write_fixed_camera_video(clips / "monday.mp4", 0), clips / "tagged.mp4")
    write_fixed_camera_video(clips / "tuesday.mp4", 1)
    shutil.copy(clips / "reencoded.mp4", two_dataset_project.directory / "stories")
    write_annotations(two_dataset_project, ["a.mp4", "monday.mp4"], ["reencoded.mp4", "tagged.mp4", "tuesday.mp4"])
    two_dataset_project.build_stages("validation")
    assert [clip["source"] for clip in two_dataset_project.read_table("validation")["clip"]] == ["tuesday.mp4"]
    assert build_video_splits(two_dataset_project) == {"reencoded.mp4": "train"}


def test_other_fixed_camera_recording_is_not_benchmark_overlap(project):
    project.with_annotation_records(
        [build_annotation_record("monday.mp4")],
        (),
        benchmarks=[{"name": "b", "annotations": "b.json", "video_root": "b"}],
    )
    write_fixed_camera_video(project.directory / "clips/monday.mp4", 0)
    write_fixed_camera_video(project.directory / "b/tuesday.mp4", 1)
    (project.directory / "b.json").write_text('[{"video": "tuesday.mp4"}]')
    project.build_stages("benchmark_overlaps")
    assert project.read_table("benchmark_overlaps").is_empty()


def test_card_reports_kept_benchmark_overlaps(project):
    project.with_annotation_records([build_annotation_record("a.mp4")], exclude=["unreadable"]).build_stages()
    card = (project.store.output / "release/streaming/README.md").read_text()
    assert "in a benchmark were kept" in card and "Overlap is excluded" not in card


def test_videos_sharing_only_intro_are_split_independently(project):
    directory = project.with_stories(0, validation_fraction=0.5).directory / "stories"
    for seed in range(1, 9):
        frames = [render_panning_frame(0 if index < 20 else seed, 12 * index) for index in range(180)]
        encode_video_file(directory / f"episode{seed}.mp4", enumerate(frames), 4)
    assert set(build_video_splits(project).values()) == {"train", "validation"}
