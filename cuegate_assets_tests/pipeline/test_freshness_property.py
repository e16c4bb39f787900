"""After any sequence of changes, up-to-date tables equal a clean build's, and one full run makes all up to date.

CUEGATE_TEST_SEQUENCES sets the number of random sequences.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.common.hashing import create_rng
from cuegate_assets.models.prompts import load_prompts
from cuegate_assets_tests.support.project import SyntheticProject, build_annotation_record, write_json_lines
from cuegate_assets_tests.support.rendering import write_numbered_video
from cuegate_assets_tests.support.stories import render_story

SEQUENCE_COUNT, STEP_COUNT = int(os.environ.get("CUEGATE_TEST_SEQUENCES", "2")), 12
SETTING_VARIANTS = [
    ("multihop", "questions", [{"hops": 3, "per_video": 2}, {"hops": 4, "per_video": 2}]),
    ("multihop", "validation_fraction", [0, 0.5]),
    ("multihop", "credit", [None, "The story tellers"]),
    ("streaming", "benchmarks", [[], [{"name": "bench", "annotations": "bench.json"}]]),
    ("streaming", "exclude", [["missing_video"], ["missing_video", "unreadable", "benchmark_overlap"]]),
    ("streaming", "policy", [{"max_frames": 4}, {"max_frames": 2}]),
]
CLIPS = ("a.mp4", "b.mp4", "Charades/AB12C.mp4")
LATE_CLIPS = ("late.mp4", ".hidden/late.mp4", "late.bin")


def change_setting(project, generator):
    section, key, values = generator.choice(SETTING_VARIANTS)
    project.raw_settings[section][key] = next(
        value for value in values if value != project.raw_settings[section].get(key, values[0])
    )


def change_prompt(project, generator):
    role, task = generator.choice(
        [("verifier", "verify"), ("judge", "leak"), ("generator", "guess"), ("solver", "solve")]
    )
    (project.directory / "prompts" / role).mkdir(exist_ok=True)
    text = load_prompts(role, project.settings.built_in_prompts)[task] + f" Try {generator.randrange(3)}."
    (project.directory / "prompts" / role / f"{task}.txt").write_text(text)


def change_source_file(project, generator):
    if generator.random() < 0.3:
        (project.directory / "bench.json").write_text(generator.choice(['[{"video": "star/AB12C.mp4"}]', "[]"]))
    else:
        late_clip = generator.choice(LATE_CLIPS)
        write_json_lines(
            project.directory / "qa.jsonl",
            [build_annotation_record(name, generator.choice([2, 3])) for name in (*CLIPS, late_clip)],
        )


def add_or_remove_video(project, generator):
    path = project.directory / generator.choice(["stories/extra.mp4", *(f"clips/{name}" for name in LATE_CLIPS)])
    if path.exists():
        path.unlink()
    elif path.parent.name == "stories":
        render_story(path, 7)
    else:
        path.parent.mkdir(exist_ok=True)
        write_numbered_video(project.directory / "new.mp4", range(60), fps=10, seed=9)
        (project.directory / "new.mp4").rename(path)


def swap_two_videos(project, generator):
    pair = generator.choice([("stories/story0.mp4", "stories/story1.mp4"), ("clips/a.mp4", "clips/b.mp4")])
    first_path, second_path, temp_path = (project.directory / name for name in (*pair, "spare"))
    for old, new in ((first_path, temp_path), (second_path, first_path), (temp_path, second_path)):
        old.rename(new)


def corrupt_stored_file(project, generator):
    directory = project.store.output / generator.choice(["tables", "tables", "release", "cache"])
    files = [
        path for path in sorted(directory.rglob("[!.]*")) if path.suffix in (".parquet", ".json", ".md", ".sqlite")
    ]
    path = generator.choice(files)
    if generator.random() < 0.3:
        path.unlink()
    else:
        os.truncate(path, path.stat().st_size // 2)


def materialize_one_asset(project, generator):
    """Materialize one asset: usually a stale one, and otherwise a random one."""
    names = list(project.graph.stages)
    stale = sorted(project.get_stale_stage_names(), key=names.index)
    with suppress(CueGateError):
        project.build_stages(generator.choice(stale[:3] if stale and generator.random() < 0.7 else names), only=True)


def kill_run(project, generator):
    program = "cuegate_assets_tests.support.killed_build"
    status = subprocess.run(
        [sys.executable, "-m", program, project.write_config(), str(generator.randrange(30))]
    ).returncode
    assert status in (0, 9)


INPUT_CHANGES = [change_setting, change_prompt, change_source_file, add_or_remove_video, swap_two_videos]
ACTIONS = [*INPUT_CHANGES, corrupt_stored_file, materialize_one_asset, materialize_one_asset, kill_run]


def read_stage_outputs(project, stage):
    """Return the bytes of the table, the drops and the output files of `stage`, by name."""
    tables = project.store.output / "tables"
    files = {"table": tables / f"{stage.name}.parquet", "drops": tables / "drops" / f"{stage.name}.parquet"}
    if stage.output_directory:
        files |= {
            str(path.relative_to(stage.output_directory)): path
            for path in stage.output_directory.rglob("*")
            if path.is_file()
        }
    if stage.name.endswith("_review"):  # The page contains its build time, and the table contains the page's hash.
        return {
            name: re.sub(rb'"built": ".*?"', b"", path.read_bytes()) for name, path in files.items() if name != "table"
        }
    return {name: path.read_bytes() for name, path in files.items()}


def run_clean_build(project):
    """Rebuild every table in a separate output directory, whose caches only uninterrupted runs have written."""
    clean = SyntheticProject(project.directory, None, output_name="clean")
    clean.raw_settings = project.raw_settings | {"output": "clean"}
    for directory in ("tables", "release"):
        shutil.rmtree(clean.store.output / directory, ignore_errors=True)
    clean.build_stages()
    return {name: read_stage_outputs(clean, stage) for name, stage in clean.graph.stages.items()}


@pytest.mark.parametrize("seed", range(SEQUENCE_COUNT))
def test_up_to_date_tables_equal_clean_build(project, seed):
    project.with_stories(2, questions={"hops": 3, "per_video": 2}, too_easy={"rollouts": 1}, blind_sample=1)
    project.with_annotation_records(
        [build_annotation_record(name) for name in (*CLIPS, LATE_CLIPS[seed % 3])], CLIPS, policy={"max_frames": 4}
    )
    (project.directory / "bench.json").write_text('[{"video": "star/AB12C.mp4"}]')
    (project.directory / "prompts").mkdir()
    project.raw_settings["prompts"] = "prompts"
    project.build_stages()
    generator, expected, history = create_rng("freshness", seed), None, []

    def assert_fresh_equals_clean(stale):
        for name, stage in project.graph.stages.items():
            assert name in stale or read_stage_outputs(project, stage) == expected[name], f"{name} after {history}"

    for _ in range(STEP_COUNT):
        action = generator.choice(ACTIONS)
        history.append(action.__name__)
        action(project, generator)
        if action in INPUT_CHANGES or not expected:
            expected = run_clean_build(project)
        assert_fresh_equals_clean(project.get_stale_stage_names())
        if generator.random() < 0.2:
            project.build_stages()
            assert project.get_stale_stage_names() == set()
    project.build_stages()
    assert project.get_stale_stage_names() == set()
    assert_fresh_equals_clean(set())
