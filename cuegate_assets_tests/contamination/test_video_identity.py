"""Splits, review decisions and cached replies follow a video's content, whatever happens to its path."""

import os
import random
import shutil

import pytest

from cuegate_assets.datasets.multihop.questions.question_groups import get_used_fact_ids
from cuegate_assets.reports.unmatched_decisions import describe_unmatched_review_decisions
from cuegate_assets.review.decisions import ReviewDecision, append_review_decisions
from cuegate_assets_tests.contamination.test_split_consistency import write_panning_video
from cuegate_assets_tests.support.project import build_annotation_record, compute_content_hash, write_json_lines
from cuegate_assets_tests.support.rendering import write_numbered_video
from cuegate_assets_tests.support.stories import render_story

SEQUENCE_COUNT = int(os.environ.get("CUEGATE_TEST_SEQUENCES", 1))
QUESTIONS = [
    {"time": 3},
    {"time": 4, "question": "Is the pot boiling?", "answer": "Yes", "response_format": "Binary"},
    {"time": 5, "question": "Is the lid on?", "answer": "No", "response_format": "Binary"},
]


class VideoCorpus:
    """The files of both datasets. Every clip has the same questions, so only its content distinguishes its rows."""

    def __init__(self, project, rng):
        self.project, self.rng, self.video_count = project, rng, 0
        project.with_stories(0, validation_fraction=0.5, questions={"hops": 3, "per_video": 2}, blind_sample=1)
        project.with_annotation_records([], clips=(), validation_fraction=0.5, blind_sample=2, teacher_sample=2)
        self.roots = [project.directory / "stories", project.directory / "clips"]

    def create_path(self, root):
        directory = root / self.rng.choice(["", "a", "b/c", "z"])
        directory.mkdir(parents=True, exist_ok=True)
        return directory / f"{self.rng.getrandbits(32):x}.mp4"

    def choose_file(self, root):
        return self.rng.choice(sorted(root.rglob("*.mp4")))

    def add_video(self, root):
        self.video_count += 1
        if root.name == "stories":
            render_story(self.create_path(root), self.video_count, 4)
        else:
            write_numbered_video(self.create_path(root), range(60), fps=10, seed=self.video_count)

    def remove_video(self, root):
        self.choose_file(root).unlink()

    def duplicate_video(self, root):
        shutil.copy(self.choose_file(root), self.create_path(root))

    def swap_names(self, root):
        first, second = self.rng.sample(sorted(root.rglob("*.mp4")), 2)
        temp_path = first.rename(root / "swap.tmp")
        second.rename(first)
        temp_path.rename(second)

    def move_all_videos(self, root):
        for path in sorted(root.rglob("*.mp4")):
            path.rename(self.create_path(root))

    def build_tables(self):
        paths = [path.relative_to(self.roots[1]).as_posix() for path in sorted(self.roots[1].rglob("*.mp4"))]
        records = (build_annotation_record(path, **question) for path in paths for question in QUESTIONS)
        write_json_lines(self.project.directory / "qa.jsonl", records)
        self.project.build_stages("blind_trials", "current", "cue_trials", "teacher_trials")

    def list_hashes(self):
        return {compute_content_hash(path) for root in self.roots for path in root.rglob("*.mp4")}

    def read_splits(self):
        read = self.project.read_table
        tables = (read("video_splits").join(read("videos"), "video_id"), read("verifiable_qa"))
        return {row for table in tables for row in table.select("content", "split").iter_rows()}

    def read_kept_ids(self):
        """Map the id of each kept row, fact and cue to its video's content hash."""
        read = self.project.read_table
        pool = read("base_pool").join(read("cues"), "sample_id", "left")
        ids = {row[key]: row["content"] for row in pool.to_dicts() for key in ("sample_id", "cue_id") if row[key]}
        for row in read("keepers").join(read("videos"), "video_id").to_dicts():
            ids |= dict.fromkeys([row["pair_id"], *get_used_fact_ids(row)], row["content"])
        return ids


@pytest.mark.parametrize("seed", range(SEQUENCE_COUNT))
def test_splits_decisions_and_replies_survive_file_changes(project, server, seed):
    corpus = VideoCorpus(project, rng := random.Random(seed))
    for root, count in zip(corpus.roots, (2, 6), strict=True):
        for _ in range(count):
            corpus.add_video(root)
    corpus.build_tables()
    ids = corpus.read_kept_ids()
    prefixes = ("/pair-", "/f-", "/c-", "validation-", "train-")
    rejected_ids = [rng.choice(matches) for prefix in prefixes if (matches := sorted(i for i in ids if prefix in i))]
    append_review_decisions(project.settings.decisions, [ReviewDecision(id=rejected_ids[0], verdict="wrong")])
    assert "Error" not in project.get_cli_output("reject", *rejected_ids[1:])
    corpus.build_tables()
    splits, kept_ids = corpus.read_splits(), corpus.read_kept_ids()
    assert {split for _, split in splits} == {"train", "validation"}

    for operation in rng.sample(
        [corpus.add_video, corpus.remove_video, corpus.duplicate_video, corpus.swap_names, corpus.move_all_videos], 5
    ):
        for root in corpus.roots:
            if operation != corpus.swap_names or len(list(root.rglob("*.mp4"))) > 1:
                operation(root)
        request_count, old_hashes = len(server.received_requests), {content_hash for content_hash, _ in splits}
        corpus.build_tables()
        splits |= corpus.read_splits()
        assert len(splits) == len(dict(splits))
        present = corpus.list_hashes()
        assert {content_hash for content_hash, _ in corpus.read_splits()} == present
        current_ids = corpus.read_kept_ids()
        assert current_ids.keys().isdisjoint(rejected_ids)
        assert {id_ for id_, content_hash in current_ids.items() if content_hash in old_hashes} == {
            id_ for id_, content_hash in kept_ids.items() if content_hash in present
        }
        kept_ids |= current_ids
        if operation not in (corpus.add_video, corpus.remove_video):
            assert len(server.received_requests) == request_count


@pytest.fixture
def streaming_project(project):
    """Return a project with eight clips that are sampled into both splits."""
    project.with_annotation_records([], clips=(), validation_fraction=0.5)
    for seed in range(8):
        write_panning_video(project.directory / f"clips/{seed}.mp4", seed)
    return project


def build_splits(project, extra_records=()):
    """Return the split of each clip in `verifiable_qa`, with one question on every file."""
    paths = sorted(path.name for path in (project.directory / "clips").iterdir())
    write_json_lines(project.directory / "qa.jsonl", [*map(build_annotation_record, paths), *extra_records])
    project.build_stages("verifiable_qa")
    return dict(project.read_table("verifiable_qa").select("video", "split").iter_rows())


def list_seeds(splits, split):
    return [int(path[0]) for path in splits if splits[path] == split]


def test_new_cuts_inherit_source_split_and_cut_related_to_both_splits_is_dropped(streaming_project):
    project, clips = streaming_project, streaming_project.directory / "clips"
    splits = build_splits(project)
    train_seed, validation_seed = list_seeds(splits, "train")[0], list_seeds(splits, "validation")[0]
    expected = dict(splits)
    for seed in range(8):
        write_panning_video(clips / f"cut{seed}.mp4", seed, range(3, 11), (64, 48))
        expected[f"cut{seed}.mp4"] = splits[f"{seed}.mp4"]
    conflicting_cut = clips / f"{train_seed}-Scene-002.mp4"  # named as a cut of one video, with the footage of another
    write_panning_video(conflicting_cut, validation_seed, range(1, 9))
    assert build_splits(project) == expected
    assert project.read_drop_counts("verifiable_qa") == {"in_both_splits": 1}


def test_transcoded_videos_keep_the_splits_of_deleted_originals(streaming_project):
    project, clips = streaming_project, streaming_project.directory / "clips"
    splits = build_splits(project)
    project.build_stages("exclusions")
    for seed in range(8):
        (clips / f"{seed}.mp4").unlink()
        write_panning_video(clips / f"{seed}_small.mp4", seed, size=(64, 48))
    assert list(build_splits(project).values()) == list(splits.values())


def test_settings_override_stored_splits_and_report_the_count(streaming_project, capsys):
    project, settings = streaming_project, streaming_project.raw_settings["streaming"]
    splits = build_splits(project)
    held_out_count = len(list_seeds(splits, "validation"))
    for change, expected, moved_count in [
        ({"validation_fraction": 0}, dict.fromkeys(splits, "train"), held_out_count),
        ({"validation_fraction": 0.5}, splits, held_out_count),
        ({"annotations": {"path": "qa.jsonl", "split": "train"}}, dict.fromkeys(splits, "train"), held_out_count),
        ({"annotations": {"path": "qa.jsonl", "split": "validation"}}, dict.fromkeys(splits, "validation"), 8),
    ]:
        settings |= change
        assert build_splits(project) == expected
        assert f"moved {moved_count} videos" in capsys.readouterr().err


def test_splits_file_is_authoritative_and_is_restored_from_tables(streaming_project):
    project, splits_path = streaming_project, streaming_project.settings.splits_path
    build_splits(project)
    splits_path.write_text(splits_path.read_text().replace('"split":"train"', '"split":"validation"'))
    assert "verifiable_qa" in project.get_stale_stage_names()
    assert set(build_splits(project).values()) == {"validation"}
    splits_path.unlink()
    assert set(build_splits(project).values()) == {"validation"}
    assert "verifiable_qa" not in project.get_stale_stage_names()


def test_copy_of_held_out_video_stays_out_of_training(project):
    project.with_annotation_records([build_annotation_record("a.mp4")], clips=("a.mp4", "held.mp4"))
    project.raw_settings["streaming"]["annotations"].append({"path": "held.jsonl", "split": "validation"})
    write_json_lines(project.directory / "held.jsonl", [build_annotation_record("held.mp4")])
    project.build_stages("verifiable_qa")
    shutil.copy(project.directory / "clips/held.mp4", project.directory / "clips/again.mp4")
    write_json_lines(
        project.directory / "qa.jsonl", [build_annotation_record("a.mp4"), build_annotation_record("again.mp4", 4)]
    )
    project.build_stages("verifiable_qa")
    assert project.read_table("verifiable_qa")["split"].to_list() == ["train", "validation", "validation"]


def test_stored_multihop_split_persists_until_a_setting_overrides_it(project):
    project.with_stories(0, validation_fraction=1)
    write_panning_video(project.directory / "stories/long.mp4", 1, range(20))
    project.build_stages("video_splits")
    write_panning_video(project.directory / "stories/sharper.mp4", 1, range(20), (256, 192))
    write_panning_video(project.directory / "clips/cut.mp4", 1, range(4, 14))
    project.with_annotation_records([build_annotation_record("cut.mp4")], clips=()).build_stages("video_splits")
    assert project.read_table("videos")["video"].to_list() == ["long.mp4"]
    assert {*project.read_table("verifiable_qa")["split"], *project.read_table("video_splits")["split"]} == {
        "validation"
    }
    project.raw_settings["streaming"]["annotations"] = {"path": "qa.jsonl", "split": "train"}
    project.build_stages("video_splits")
    assert [*project.read_table("verifiable_qa")["split"], *project.read_table("video_splits")["split"]] == [
        "train",
        "train",
    ]


def test_rejection_persists_after_video_is_reencoded_in_place(project):
    project.with_annotation_records(
        [build_annotation_record("a.mp4"), build_annotation_record("a.mp4", 4)]
    ).build_stages("current")
    project.get_cli_output("reject", "qa.jsonl:2")
    write_numbered_video(project.directory / "clips/a.mp4", range(60), fps=10, options={"crf": "30"})
    project.build_stages("current")
    assert project.read_table("base_pool")["video_end"].to_list() == [3]
    assert describe_unmatched_review_decisions(project.graph, project.graph.datasets) is None
