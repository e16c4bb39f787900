import itertools
import json
from collections import Counter
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.common.errors import UsageError
from cuegate_assets.datasets.multihop.stages.passages import MAX_SEGMENTS_PER_PASSAGE, split_into_passages
from cuegate_assets_tests.support.project import write_json_lines
from cuegate_assets_tests.support.scripted_models import get_request_prompt
from cuegate_assets_tests.support.stories import (
    FIRST_HARD_STORY_ID,
    SUBJECTS,
    evaluate_condition,
    get_story_scenes,
    render_story,
)


def build_segments(lengths):
    edges = [0, *itertools.accumulate(lengths)]
    return [{"start": start, "end": end, "caption": "Ten words."} for start, end in itertools.pairwise(edges)]


@given(st.lists(st.floats(2, 10), min_size=1, max_size=200), st.floats(14, 300), st.integers(1, 5))
def test_passages_cover_video_within_limits(lengths, max_duration_s, cut_every):
    captions = build_segments(lengths)
    passages = list(
        split_into_passages(captions, [caption["start"] for caption in captions[::cut_every]], max_duration_s, 10_000)
    )
    assert list(itertools.chain(*passages)) == list(range(len(captions)))
    assert all(
        sum(lengths[index] for index in segment_indices) <= max_duration_s + 0.001
        and len(segment_indices) <= MAX_SEGMENTS_PER_PASSAGE
        for segment_indices in passages
    )


def test_passage_ends_at_hard_cut_and_excludes_caption_gaps():
    captions = build_segments([10] * 12)
    assert list(split_into_passages(captions, [40], 100, 10_000)) == [range(4), range(4, 12)]
    assert list(split_into_passages(captions[:2] + captions[3:], [], 200, 10_000)) == [range(2), range(2, 11)]


def configure_captioned_story(project, subjects, **settings):
    """Configure one story with a captions file in the published format: no hash, and the file stem as `video_id`."""
    step = 18 / len(subjects)
    caption_segments = [
        {"start": index * step, "end": (index + 1) * step, "caption": f"It shows the {subject}. The sign reads EXIT."}
        for index, subject in enumerate(subjects)
    ]
    meta = {"model": "large", "max_pixels": 2_073_600, "fps": 1, "max_frames": 24}
    write_json_lines(
        project.directory / "captions.jsonl",
        [{"video_id": "story0", "segments": caption_segments, "_caption_meta": meta}],
    )
    return project.with_stories(1, captions="captions.jsonl", **settings)


def test_requests_grow_linearly_with_segment_count(project, server):
    request_totals = {}
    for count in (200, 2000):
        server.received_requests.clear()
        project.raw_settings["models"]["default"]["model"] = f"for {count}"
        configure_captioned_story(project, [SUBJECTS[index * index // 7 % 32] for index in range(count)]).build_stages(
            "facts"
        )
        request_totals[count] = (
            len(server.received_requests),
            sum(len(get_request_prompt(body)) for body in server.received_requests),
        )
    assert "caption" not in server.get_received_tasks()
    assert all(long < 11 * short for short, long in zip(*request_totals.values(), strict=True))


def test_captions_file_with_ambiguous_video_name_raises(project):
    configure_captioned_story(project, SUBJECTS[:6])
    render_story(project.directory / "stories/other/story0.mp4", 1)
    with pytest.raises(UsageError, match="2 videos have that name"):
        project.build_stages("captions_1080p")


def test_no_facts_proposed_for_passage_without_ordered_scenes(project, server):
    configure_captioned_story(project, ["fox", "heron"] * 3).build_stages("facts")
    assert project.read_drop_counts("facts") == {"too_few_scenes": 1}
    assert "propose" not in server.get_received_tasks()


def test_scenes_merge_adjacent_segments_and_match_spans_across_pages(project):
    configure_captioned_story(
        project, ["fox", "fox", "otter", "heron", "fox", "yak"], passages=False, context_characters=200
    )
    project.build_stages("scenes")
    fox, *others = project.read_table("scenes")["namings"].to_list()
    assert (fox[0]["places"], len(others)) == ([{"start": 0, "end": 6}, {"start": 12, "end": 15}], 3)


def test_unconfirmed_scene_name_uses_fallback_or_drops_scene(project, server):
    first, second, *_ = (entry["subject"] for entry in get_story_scenes(0))
    original_sees = server.script._recognizes_name
    server.script._recognizes_name = lambda code, name: (
        name != f"the {first}" and second not in name and original_sees(code, name)
    )
    project.with_stories(1).build_stages("pixel_checks")
    assert (
        project.read_table("scene_checks")["name"][0]
        == project.read_table("pixel_checks")["scene"][0]
        == f"a wild {first}"
    )
    assert project.read_drop_counts("scene_checks") == {"not_confirmed": 1}
    assert project.read_drop_counts("pixel_checks")["scene_not_confirmed"] > 0


def test_hops_match_video_despite_hard_stories_and_caption_errors(project, server):
    server.script.caption_error_rate = 0.15
    project.with_stories(0, too_easy={"rollouts": 0})
    for story in range(FIRST_HARD_STORY_ID, FIRST_HARD_STORY_ID + 4):
        render_story(project.directory / f"stories/{story}.mp4", story)
    project.build_stages("keepers")
    whole_video_passages = project.read_table("passages").filter(project.read_table("passages")["video_id"].is_unique())
    rows = (
        project.read_table("keepers")
        .filter(variant="source")
        .join(whole_video_passages, "passage_id", "semi")
        .to_dicts()
    )
    assert len(rows) >= 10
    for row in rows:
        scenes = get_story_scenes(int(Path(row["clip"]["source"]).stem))
        assert [evaluate_condition(hop["condition"], scenes) for hop in row["hops"]] == [
            hop["holds"] for hop in row["hops"]
        ]


def test_custom_kind_appears_in_prompts_and_keepers(project, server):
    perch = {"name": "perch", "asks": "what an animal sits on", "fewest_frames": 2}
    propose = server.script.reply_to_propose
    server.script.reply_to_propose = lambda text, body: propose(text.replace("- perch", "- position"), body).replace(
        '"position"', '"perch"'
    )
    project.with_stories(1, kinds=["object", "action", perch]).build_stages("keepers")
    kinds = Counter(project.read_table("keepers")["hops"].explode().struct.field("kind"))
    assert kinds.keys() == {"order", "object", "action", "perch"}
    assert "perch: what an animal sits on" in json.dumps(server.received_requests)


def test_published_recipes_profile_yields_unpaired_rows_on_source_videos(project):
    profile = yaml.safe_load(Path("configs/published_recipes.yaml").read_text())["multihop"]
    project.with_stories(1, **{key: value for key, value in profile.items() if key != "videos"}).build_stages("keepers")
    keepers = project.read_table("keepers")
    hops = keepers["hops"].explode().struct.unnest()
    assert (keepers["pair_id"].null_count(), hops["routed_by"].null_count()) == (keepers.height, hops.height)
    assert "order" not in hops["kind"]
    assert keepers["videos"].unique().to_list() == [[{"video": "story0.mp4", "video_start": 0, "video_end": 18}]]
