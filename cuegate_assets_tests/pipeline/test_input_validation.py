"""Input that `plan` and `run` reject or report before any request."""

import shutil

import pytest

from cuegate_assets.common.errors import UsageError
from cuegate_assets.datasets.multihop.footage.caption_file import ImportedCaptionLookup
from cuegate_assets.models.prompts import load_prompts
from cuegate_assets.planning.plan import estimate_run_cost
from cuegate_assets.planning.prompt_overrides import warn_unused_prompt_overrides
from cuegate_assets_tests.support.project import build_annotation_record, compute_content_hash, write_json_lines
from cuegate_assets_tests.support.rendering import write_numbered_video

META = {"model": "mine", "max_pixels": 4096, "fps": 1, "max_frames": 4}


def create_caption_entry(video_id, caption="A clock ticks.", start=0, **fields):
    segments = [{"start": start, "end": 1, "caption": caption}]
    return {"video_id": video_id, "segments": segments, "_caption_meta": META, **fields}


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("input_validation") / "clock.mp4"
    write_numbered_video(path, range(10), fps=10)
    return path


@pytest.fixture
def multihop_project(project, video_path):
    shutil.copy(video_path, project.with_stories(0).directory / "stories")
    return project


@pytest.mark.parametrize(
    ("file_name", "expected_message"),
    [
        ("part/shard-0.tar", r"multihop.videos \(.*stories\) has no video file. Extract .*part/shard-0.tar"),
        ("part/notes.txt", r"multihop.videos \(.*stories\) has no video file. Expected .* \.mp4"),
        ("part/broken.mp4", r"multihop.videos \(.*stories\) has no readable video"),
    ],
)
def test_plan_rejects_directory_without_video(project, file_name, expected_message):
    path = project.with_stories(0).directory / "stories" / file_name
    path.parent.mkdir()
    path.write_text("text")
    with pytest.raises(UsageError, match=expected_message):
        estimate_run_cost(project.graph)


def test_low_resolution_stops_run_before_any_request_and_does_not_block_streaming(multihop_project, server):
    project = multihop_project.with_annotation_records(
        [build_annotation_record("clock.mp4", 0.5)], clips=(), video_root="stories"
    )
    project.raw_settings["multihop"]["min_resolution"] = 1080
    for command in ("plan", "run"):
        assert "are below multihop.min_resolution (1080)" in project.get_cli_output(command)
    assert (server.received_requests, project.store.read_all_metadata()) == ([], {})
    assert estimate_run_cost(project.graph, ["streaming"]).inputs.keys() == {"streaming"}


@pytest.mark.parametrize(
    ("setting", "records", "expected_message"),
    [
        ("captions", [{"video": "clock.mp4", "caption": "A clock."}], "line 1: video_id: Field required\nExpected"),
        ("captions", [create_caption_entry("clock", start=2)], r"end \(1\) is before start \(2\)"),
        ("captions", [create_caption_entry("other")], "matches no usable video.*'other'.*'clock.mp4'"),
        ("captions", [create_caption_entry("clock", content="0" * 32)], "a hash that no video has"),
        ("captions", [create_caption_entry("clock", text) for text in "ab"], "two different entries for 'clock'"),
        ("captions", [], "has no entries"),
        ("probes", [{"video": "clock.mp4", "text": "EXIT"}], "line 1: time: Field required"),
        ("probes", [], "has no entries"),
    ],
)
def test_plan_rejects_invalid_file(multihop_project, setting, records, expected_message):
    multihop_project.raw_settings["multihop"][setting] = write_json_lines(
        multihop_project.directory / "own.jsonl", records
    ).name
    with pytest.raises(UsageError, match=rf"multihop\.{setting}.*own\.jsonl.*{expected_message}"):
        estimate_run_cost(multihop_project.graph)


def test_plan_accepts_captions_that_match_a_renamed_video_by_hash(multihop_project, video_path):
    write_numbered_video(multihop_project.directory / "stories/another.mp4", range(10), fps=10, seed=1)
    entry = create_caption_entry("old_name", content=compute_content_hash(video_path))
    multihop_project.raw_settings["multihop"]["captions"] = write_json_lines(
        multihop_project.directory / "own.jsonl", [entry]
    ).name
    assert "2 videos" in estimate_run_cost(multihop_project.graph).inputs["multihop"]


@pytest.mark.parametrize("video_id", ["walk", "walk.mp4", "day1/walk.mp4", ".\\day1\\walk.mp4"])
def test_caption_entry_matches_by_stem_name_or_path(tmp_path, video_id):
    caption_file = ImportedCaptionLookup(write_json_lines(tmp_path / "own.jsonl", [create_caption_entry(video_id)]))
    assert list(caption_file.match_captions_to_videos({"day1/walk.mp4": "1a", "day1/run.mp4": "2b"})) == [
        "day1/walk.mp4"
    ]


def test_caption_entry_matches_decomposed_accents(tmp_path):
    path = write_json_lines(tmp_path / "own.jsonl", [create_caption_entry("caf\u00e9")])
    assert list(ImportedCaptionLookup(path).match_captions_to_videos({"cafe\u0301.mp4": "1a"})) == ["cafe\u0301.mp4"]


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("captioners/caption.txt", "Did you mean captioner/caption.txt?"),
        ("captioner/caption.md", "Did you mean captioner/caption.txt?"),
        ("caption.txt", "expected <role>/<task>.txt"),
        ("multihop/captioner/caption.txt", "Did you mean captioner/caption.txt?"),
        ("cue_writer/cue.txt", "these settings do not enable its task"),
        ("solver/solve.txt", "these settings do not enable its task"),
        ("captioner/caption.txt", None),  # used for the videos that the captions file lacks
        (".git/HEAD", None),
    ],
)
def test_unused_prompt_override_is_reported(project, capsys, path, expected_message):
    project.with_stories(
        0, too_easy={"rollouts": 0}, captions=write_json_lines(project.directory / "own.jsonl", []).name
    )
    override_path = project.directory / "prompts" / path
    override_path.parent.mkdir(parents=True)
    prompts = load_prompts(override_path.parent.name, project.settings.built_in_prompts)
    override_path.write_text(prompts.get(override_path.stem, "Describe it."))
    project.raw_settings["prompts"] = "prompts"
    warn_unused_prompt_overrides(project.graph)
    output = capsys.readouterr().err
    if expected_message is None:
        assert output == ""
    else:
        assert f"{path} is not used" in output
        assert expected_message in output
        assert all(f"{path} is not used" in project.get_cli_output(command) for command in ("plan", "run"))


@pytest.mark.parametrize(("value", "expected"), [("mit", "mit"), ("CC BY-NC 4.0", "cc-by-nc-4.0"), ("other", "other")])
def test_license_is_stored_as_hub_identifier(project, value, expected):
    assert project.with_stories(0, license=value).settings.multihop.license == expected


@pytest.mark.parametrize(
    ("value", "expected_message"),
    [("apache2", "Did you mean 'apache-2.0'"), ("cc-by-4", "Did you mean 'cc-by-4.0'"), ("proprietary", "other")],
)
def test_unknown_license_is_rejected(project, value, expected_message):
    with pytest.raises(UsageError, match=f"multihop.license: '{value}'.*{expected_message}"):
        project.with_stories(0, license=value).graph  # noqa: B018
