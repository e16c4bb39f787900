import itertools
import json
import shutil
from collections import Counter

import polars as pl
import pytest

from cuegate_assets.datasets.multihop.questions.question_groups import get_used_fact_ids
from cuegate_assets.datasets.multihop.settings import TooEasySettings
from cuegate_assets.datasets.multihop.stages.facts import allocate_fact_counts_to_scenes
from cuegate_assets.datasets.multihop.stages.judge import find_candidate_inconsistency, get_ruling_drop_reason
from cuegate_assets.datasets.multihop.stages.probes import OnScreenTextProbe, classify_on_screen_text_transcription
from cuegate_assets.datasets.multihop.stages.solver_trials import (
    SolverRolloutCounts,
    drop_question_if_too_easy,
    is_too_easy,
)
from cuegate_assets.datasets.multihop.stages.videos import compute_effective_resolution
from cuegate_assets_tests.support.project import SyntheticProject, build_annotation_record, write_json_lines
from cuegate_assets_tests.support.scripted_models import (
    ReplyWithLogprobs,
    get_answer_choices,
    get_request_prompt,
    identify_task,
)
from cuegate_assets_tests.support.stories import evaluate_condition, get_story_scenes, render_story


def find_incorrect_hops(keepers):
    hops = [
        (hop, get_story_scenes(int(row["clip"]["source"][5])))
        for row in keepers.filter(variant="source").to_dicts()
        for hop in row["hops"]
    ]
    return [hop for hop, scenes in hops if evaluate_condition(hop["condition"], scenes) != hop["holds"]]


def test_keeper_hops_match_video_and_respect_quotas(built):
    keepers = built.read_table("keepers")
    hops = keepers.filter(variant="source")["hops"].explode().to_list()
    kinds = Counter(hop["kind"] for hop in hops)
    assert keepers.height >= 24
    assert find_incorrect_hops(keepers) == []
    assert kinds.keys() == {"order", "colour", "object", "action", "text", "position"}
    assert kinds["colour"] + kinds["text"] <= len(hops) / 5
    assert max(Counter(hop["fact_id"] for hop in hops if hop["kind"] != "order").values()) <= 3
    assert keepers.group_by("passage_id").agg(pl.col("clip").n_unique())["clip"].max() <= 4


def test_verifier_drops_facts_from_incorrect_captions(project, server):
    server.script.caption_error_rate = 0.2
    project.with_stories(3).build_stages("keepers")
    assert project.read_drop_counts("pixel_checks")["not_confirmed"] > 2
    assert project.read_table("keepers").height > 5
    assert find_incorrect_hops(project.read_table("keepers")) == []


def test_priors_rebalanced_after_biased_verifier(project, server):
    project.with_stories(4).build_stages("scene_checks")
    likely_statements = {
        f"{fact['scene']}, {fact['statement']}"
        for fact in project.read_table("facts").to_dicts()
        if fact["prior"] > 0.5
    }
    verify = server.script.reply_to_verify
    server.script.reply_to_verify = lambda text, body: (
        verify(text, body)
        if "keeps" in text or any(statement in text for statement in likely_statements)
        else '{"answer": "unclear"}'
    )
    project.build_stages("pixel_checks")
    assert project.read_drop_counts("pixel_checks").keys() == {"not_confirmed", "guessable"}
    assert abs((project.read_table("pixel_checks")["prior"] - 0.5).clip(-0.1, 0.1).sum()) <= 4 * 0.05


@pytest.mark.parametrize(
    ("segment_counts", "expected"),
    [([1, 1], [4, 4]), ([9, 1], [12, 4]), ([2] * 8, [5] * 4 + [4] * 4), ([1] * 40, [1] * 40)],
)
def test_fact_counts_allocated_across_scenes(segment_counts, expected):
    assert allocate_fact_counts_to_scenes(segment_counts, per_segment=4, per_passage=36) == expected


def test_facts_per_video_sets_proposal_count(project):
    project.with_stories(1, facts_per_video=12, balance_priors=False).build_stages("facts")
    assert project.store.read_metadata("facts").rows_in == 12


def test_judge_gets_one_request_per_fact_without_branch_values(built):
    claims = [
        get_request_prompt(body).split("Claim: ")[1]
        for body in built.server.received_requests
        if identify_task(body) == "rule"
    ]
    used_fact_ids = {
        fact_id
        for row in built.read_table("candidates").to_dicts()
        for fact_id in get_used_fact_ids(row)
        if "/f-" in fact_id
    }
    assert len(claims) == len(used_fact_ids)
    assert not any(character.isdigit() for claim in claims for character in claim)


@pytest.mark.parametrize(
    ("ruling", "reason"),
    [
        ("red", None),
        ("blue", "wrong_branch"),
        ("both", "wrong_branch"),
        ("neither", "not_stated"),
        ("misattached", "attachment_error"),
    ],
)
def test_judge_ruling_maps_to_drop_reason(ruling, reason):
    assert get_ruling_drop_reason({"true_value": "red", "false_value": "blue"}, ruling) == reason


def test_answer_mismatch_and_unfaithful_quote_detected(built):
    candidate = built.read_table("candidates").row(0, named=True)
    captions = dict(
        built.read_table("captions_1080p").filter(video_id=candidate["video_id"]).select("start", "caption").rows()
    )
    assert find_candidate_inconsistency(candidate, captions) is None
    assert find_candidate_inconsistency(candidate | {"answer": candidate["answer"] + 1}, captions) == "answer_mismatch"
    assert find_candidate_inconsistency(candidate, dict.fromkeys(captions, "Something else.")) == "unfaithful_quote"


def test_malformed_judge_reply_drops_candidates(project, server):
    server.script.reply_to_rule = lambda text, body: ""
    project.with_stories(1).raw_settings["models"]["default"]["max_failed_share"] = 1
    project.build_stages("judge_verdicts")
    assert project.read_drop_counts("judge_verdicts") == {"malformed_reply": project.read_table("candidates").height}


@pytest.mark.parametrize("drop_at", [None, 6, 1])
def test_early_stopping_matches_full_rollout_decision(drop_at):
    rule = TooEasySettings(drop_at=drop_at)
    for outcomes in itertools.product((0, 1), repeat=8):
        decisions = (is_too_easy(sum(outcomes[:n]), n, rule) for n in range(9))
        assert next(decision for decision in decisions if decision is not None) == (sum(outcomes) >= (drop_at or 8))


@pytest.mark.parametrize(("solved", "kept_count"), [((8, 8), 0), ((8, 0), 2), ((7, 8), 2)])
def test_pair_dropped_only_if_both_rows_too_easy(solved, kept_count):
    results = drop_question_if_too_easy(
        [{"question_id": "a"}, {"question_id": "b"}],
        [SolverRolloutCounts(8, n, False) for n in solved],
        TooEasySettings(),
    )
    assert (len(results), sum(isinstance(result, dict) for result in results)) == (2, kept_count)


@pytest.mark.parametrize(
    ("name", "is_plain"),
    [("av1", [False]), ("good", [True]), ("slow_then_fast", [False]), ("corrupt_keyframe", []), ("one_frame", [])],
)
def test_video_kept_only_if_decodable(project, awkward_videos, name, is_plain):
    shutil.copy(awkward_videos / f"{name}.mp4", project.with_stories(0).directory / "stories")
    project.build_stages("videos")
    assert project.read_table("videos")["is_plain"].to_list() == is_plain
    assert project.read_drop_counts("videos") == ({} if is_plain else {"unreadable": 1})


def test_fact_with_low_verifier_odds_dropped(project, server):
    original_verify = server.script.reply_to_verify

    def reply_to_verify(text, body):
        answer = json.loads(original_verify(text, body))["answer"]
        return ReplyWithLogprobs(dict.fromkeys(get_answer_choices(body), 1) | {answer: 1.5 if "holds" in text else 20})

    server.script.reply_to_verify = reply_to_verify
    project.with_stories(1, balance_priors=False).build_stages("pixel_checks")
    assert set(project.read_table("facts")["family"]) - set(project.read_table("pixel_checks")["family"]) == {"object"}
    assert "odds of only 1.5 to 1" in project.store.read_drops("pixel_checks")["detail"][0]


def test_scene_without_sampled_frames_dropped(project):
    project.with_stories(1, policy={"max_frames": 2}, balance_priors=False, passages=False).build_stages(
        "multihop_drops"
    )
    evidence_starts = {part["start"] for parts in project.read_table("pixel_checks")["evidence"] for part in parts}
    assert evidence_starts == {0, 15}
    assert project.read_drop_counts("scene_checks") == {"not_visible": 4}


@pytest.mark.parametrize(
    ("size", "is_accepted"), [((1920, 1080), True), ((1080, 1920), True), ((1920, 800), True), ((1280, 720), False)]
)
def test_effective_resolution_handles_portrait_and_wide_frames(size, is_accepted):
    assert (compute_effective_resolution(*size) >= 1080) == is_accepted


def test_same_stem_videos_get_distinct_ids_and_small_video_dropped(project):
    project.with_stories(1, min_resolution=64)
    render_story(project.directory / "stories/other/story0.mp4", 1)
    render_story(project.directory / "stories/small.mp4", 2, size=(32, 32))
    project.build_stages("captions_1080p")
    assert project.read_table("captions_1080p")["video_id"].n_unique() == 2
    assert project.read_drop_counts("videos") == {"low_resolution": 1}


def test_released_captions_reproduce_keepers_without_captioner(built, tmp_path, server):
    project = SyntheticProject(tmp_path, server.url).with_stories(captions="captions.jsonl")
    shutil.copy(built.store.output / "release/multihop/captions/captions_1080p.jsonl", tmp_path / "captions.jsonl")
    project.build_stages("keepers")
    assert "caption" not in server.get_received_tasks()
    assert project.read_table("keepers").equals(built.read_table("keepers"))
    assert json.loads((tmp_path / "captions.jsonl").read_text().splitlines()[0])["_caption_meta"]["max_frames"] == 24


def test_caption_probes_scored_as_read_misread_or_silent(project):
    assert (
        classify_on_screen_text_transcription(OnScreenTextProbe(video="", time=0, text="rest area"), "A forest area.")
        == "silent"
    )
    sign = get_story_scenes(0)[1]["text"]
    probes = [{"text": sign}, {"text": "ZOO", "misreadings": [sign]}, {"text": "ZOO"}, {"text": "ZOO", "time": 99}]
    write_json_lines(
        project.directory / "probes.jsonl", [{"video": "story0.mp4", "time": 4} | probe for probe in probes]
    )
    project.with_stories(1, probes="probes.jsonl").build_stages("caption_probes")
    assert project.read_table("caption_probes")["outcome"].to_list() == ["read", "misread", "silent"]
    assert project.read_drop_counts("caption_probes") == {"no_caption": 1}


def test_benchmark_video_and_copy_dropped_before_captioning(project):
    project.with_stories(2).with_annotation_records(
        [build_annotation_record("a.mp4")], benchmarks=[{"name": "b", "annotations": "b.jsonl"}]
    )
    write_json_lines(project.directory / "b.jsonl", [{"videoID": "Qx7mTz2LpWk"}])
    for original, copy in (("story0", "walk [Qx7mTz2LpWk]"), ("story1", "story1 again")):
        shutil.copy(project.directory / f"stories/{original}.mp4", project.directory / f"stories/{copy}.mp4")
    project.build_stages("captions_1080p")
    assert project.read_drop_counts("videos") == {"benchmark_overlap": 2, "copy": 1}
    assert project.read_table("captions_1080p")["video_id"].n_unique() == 1
    project.raw_settings["multihop"]["benchmarks"] = []
    project.build_stages("videos")
    assert project.read_drop_counts("videos") == {"copy": 2}
