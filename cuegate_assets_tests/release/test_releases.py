import json

import polars as pl
import pytest

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.datasets.multihop.questions import composition
from cuegate_assets.pipeline.privacy import scan_for_private_data
from cuegate_assets_tests.support.project import build_annotation_record, write_json_lines


def test_datasets_library_loads_every_configuration(built, tmp_path):
    import datasets

    def load_row_counts(name, *configuration):
        return datasets.load_dataset(
            str(built.store.output / "release" / name), *configuration, cache_dir=str(tmp_path)
        ).num_rows

    assert load_row_counts("multihop") == {"train": built.read_table("keepers").height}
    assert load_row_counts("streaming") == load_row_counts("streaming", "current") == {"train": 3, "validation": 1}
    assert [load_row_counts("streaming", name)["train"] for name in ("grpo", "legacy")] == [4, 6]


def test_card_reports_build_statistics(built):
    card = (built.store.output / "release/streaming/README.md").read_text()
    for expected in (
        "| current | 3 |",
        "| benchmark\\_overlap | 1 |",
        "reconstructed",
        "temperature 0.7",
        "cannot tell for 1",
    ):
        assert expected in card


def test_release_omits_input_paths_and_addresses(project, server):
    server.script.caption_suffix = " A card says jo@example.org."
    video = str(project.directory / "clips/a.mp4")
    records = [
        build_annotation_record(video, question="Who?\nA. jo@example.org\nB. Nobody"),
        build_annotation_record(video, 4),
        build_annotation_record("/mnt/old/gone.mp4"),
    ]
    project.with_stories(1).with_annotation_records(records, rewrite_prefixes={"/mnt/old": ""}).build_stages()
    files = [path for path in (project.store.output / "release").rglob("*") if path.is_file()]
    text = "".join(
        str(pl.read_parquet(path).rows()) if path.suffix == ".parquet" else path.read_text() for path in files
    )
    assert "[REDACTED_EMAIL]" in text
    assert not any(
        private_value in text
        for private_value in ("example.org", str(project.directory.parent), "/mnt/old", "127.0.0.1")
    )


@pytest.mark.parametrize("private_value", ["{folder}/clips/a.mp4", "{url}", "sk-1f2e3d4c5b6a", "jo@example.org"])
def test_privacy_check_detects_private_values_in_parquet(built, tmp_path, monkeypatch, private_value):
    monkeypatch.setenv("CUEGATE_API_KEY", "sk-1f2e3d4c5b6a")
    text = "See\n" + private_value.format(folder=built.directory, url=built.server.url)
    pl.DataFrame({"prompt": [[{"content": text}]]}).write_parquet(tmp_path / "train.parquet")
    assert scan_for_private_data(tmp_path, built.settings).offenders == ["train.parquet"]


def test_absolute_path_in_question_blocks_release(project):
    project.with_annotation_records(
        [
            build_annotation_record(
                "a.mp4", question=f"Is {project.directory}/clips open?", answer="No", response_format="Binary"
            )
        ]
    )
    with pytest.raises(CueGateError, match="absolute path"):
        project.build_stages()
    assert not list(project.store.output.glob("release/*"))


def test_failing_check_blocks_release_only_run_and_preserves_previous_release(project, monkeypatch):
    project.with_stories(3).build_stages()
    before = {name: data for name, data in project.read_data_files().items() if name.startswith("release")}
    original_rng = composition.create_rng
    zero_rng = type("ZeroRng", (), {"random": lambda self: 0})()
    monkeypatch.setattr(
        composition, "create_rng", lambda *parts: zero_rng if parts[0] == "coins" else original_rng(*parts)
    )
    project.store.get_table_path("candidates").unlink()
    project.build_stages("candidates")
    with pytest.raises(CueGateError, match="judge_verdicts: candidates changed"):
        project.build_stages("multihop_release", only=True)
    project.build_stages("blind_trials", "multihop_review")
    with pytest.raises(CueGateError, match="then_rate fails on keepers"):
        project.build_stages("multihop_release", only=True)
    report = project.run_with_dagster()
    assert (report.exit_status, "multihop_release" in report.built) == (1, False)
    assert before.items() <= project.read_data_files().items()


def test_release_preserves_user_files(copy_of_built):
    project, release = copy_of_built, copy_of_built.store.output / "release/streaming"
    (release / ".git").mkdir()
    for name in (".git/HEAD", "LICENSE"):
        (release / name).write_text("theirs")
    assert project.get_stale_stage_names() == set()
    for name in ("README.md", "data/notes.txt"):
        (release / name).write_text(f"their {name}")
    project.raw_settings["streaming"] |= {"license": "cc-by-4.0", "credit": "Questions by the *QA* team"}
    assert project.build_stages() == ["streaming_release"]
    assert (release / ".git/HEAD").read_text() == (release / "LICENSE").read_text() == "theirs"
    backup_contents = {path.read_text() for path in (project.store.output / "set_aside").rglob("*.*")}
    assert backup_contents == {"their README.md"}
    assert (release / "data/notes.txt").read_text() == "their data/notes.txt"
    card = (release / "README.md").read_text()
    assert "license: cc-by-4.0" in card
    assert r"Questions by the \*QA\* team" in card


def test_release_omits_directory_names_from_any_machine(project, tmp_path):
    name = "Screen@2x.mov"
    project.with_annotation_records(
        [build_annotation_record(name)], (name,), benchmarks=[{"name": "bench", "annotations": "bench.json"}]
    )
    foreign_records = [{"video": "/home/alice/one.mp4"}, {"video": "C:\\Users\\alice\\two.mp4"}]
    (project.directory / "bench.json").write_text(json.dumps(foreign_records))
    (tmp_path / "alice").mkdir()
    project.raw_settings["streaming"]["annotations"].append(
        str(write_json_lines(tmp_path / "alice/qa.jsonl", [build_annotation_record(name, 2)]))
    )
    project.raw_settings["models"]["default"]["model"] = "../../mnt/alice/checkpoint"
    project.build_stages()
    assert project.read_table("current")["source_file"].to_list() == ["qa.jsonl", "qa.jsonl (2)"]
    assert project.store.read_metadata("benchmark_overlaps").notes["coverage"]["bench"]["cannot_tell"] == [
        "one.mp4",
        "two.mp4",
    ]
    assert not any(b"alice" in data for data in project.read_data_files().values())
