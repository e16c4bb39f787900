"""Tests of which files `localize` replaces, deletes, backs up or refuses to overwrite."""

import json
import random
import re
import shutil

import pytest

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.hashing import compute_file_digest
from cuegate_assets.common.manifest import MANIFEST_NAME
from cuegate_assets.config.training import TrainingSettings
from cuegate_assets.training.localize import export_release_for_trainer
from cuegate_assets.video.listing import list_input_video_paths
from cuegate_assets_tests.support.user_files import UserFileTracker, read_tree, record_crash_states, restore_snapshot


@pytest.fixture
def output_directory(tmp_path):
    (tmp_path / "local").mkdir()
    return tmp_path / "local"


@pytest.fixture
def run_localize(built, decoders, output_directory):
    def localize_dataset(dataset="streaming", release=None, video_root=None, **options):
        video_root = video_root or built.directory / {"multihop": "stories", "streaming": "clips"}[dataset]
        release = release or built.store.output / "release" / dataset
        return export_release_for_trainer(release, video_root, output_directory, TrainingSettings(**options), decoders)

    return localize_dataset


@pytest.fixture
def next_release(built, tmp_path):
    """The streaming release without its validation split."""
    release = shutil.copytree(built.store.output / "release/streaming", tmp_path / "next_release")
    manifest = json.loads((release / "metadata/manifest.json").read_text())
    for splits in manifest["configurations"].values():
        splits.pop("validation", None)
    (release / "metadata/manifest.json").write_text(json.dumps(manifest))
    return release


def test_user_files_of_any_name_are_preserved(run_localize, output_directory, next_release, tmp_path):
    rng, trainers = random.Random(0), ["verl", "swift", "easyr1", "llamafactory"]
    for trainer in trainers:
        run_localize(format=trainer)
    names = sorted(read_tree(output_directory).keys() - {".lock"})
    other_names = ["clips/streaming-day1.mp4", "clips/.a.draft", "my_settings.json", "streaming_mine.parquet"]
    other_names += [f".{name}.draft" for name in names if "/" not in name]
    shutil.rmtree(output_directory)
    user_files = UserFileTracker(output_directory, tmp_path / "external", rng)
    for name in other_names:
        user_files.create_file(output_directory / name, "file")
    for trainer in trainers * 2:
        for name in rng.sample(names, 8):
            user_files.create_file(output_directory / name)
        options = {"format": trainer, "release": rng.choice([None, next_release]), "fps": rng.choice([None, 1])}
        for _ in names:
            try:
                result = run_localize(**options)
                break
            except UsageError as error:
                user_files.assert_preserved()
                path = output_directory / re.search(r"did not write: (\S+?)[,.] ", str(error))[1]
                path.rename(output_directory / f"moved-{rng.getrandbits(32)}")
        user_files.assert_preserved()
        written_paths = [
            result.arguments_file,
            *result.row_counts,
            *(path for path in result.files if path.suffix == ".mp4"),
        ]
        assert not any(user_files.is_user_file(path) for path in written_paths)
        assert all(user_files.is_user_file(output_directory / name) for name in other_names)


def test_unlisted_destination_is_rejected_before_any_write(run_localize, output_directory):
    (output_directory / "dataset_info.json").write_text("{}")
    with pytest.raises(UsageError, match=r"did not write: .*dataset_info\.json"):
        run_localize(format="llamafactory")
    assert read_tree(output_directory) == {"dataset_info.json": b"{}", ".lock": b""}


def test_sources_in_clip_directory_are_preserved_and_listed(run_localize, built, output_directory):
    video_root = shutil.copytree(built.directory / "clips", output_directory / "clips")
    sources = read_tree(video_root)
    run_localize(video_root=video_root)
    assert sources.items() < read_tree(video_root).items()
    assert list_input_video_paths(video_root) == sorted(sources)


def test_files_of_earlier_release_are_deleted_or_rewritten(run_localize, output_directory, next_release, capsys):
    run_localize("multihop", format="swift")
    for trainer in ("swift", "llamafactory", "verl"):
        run_localize(format=trainer)
    assert "streaming_" in (output_directory / "swift_arguments.txt").read_text()
    names_before = read_tree(output_directory).keys()
    run_localize(release=next_release)
    deleted = names_before - read_tree(output_directory).keys()
    (deleted_clip,) = (name for name in deleted if name.startswith("clips/"))
    assert deleted - {deleted_clip} == {
        *("streaming_validation.parquet", "dataset_info.json", "llamafactory_arguments.txt"),
        *(name for name in names_before if re.fullmatch(r"streaming_.*\.jsonl", name)),
    }
    assert re.findall(r"\w+(?=\.swift\.jsonl)", (output_directory / "swift_arguments.txt").read_text()) == [
        "multihop_train"
    ]
    log = capsys.readouterr().err
    assert all(text in log for text in ("Rewrote", "streaming_validation.parquet", "1 clip"))


def test_different_thinking_setting_requires_force(run_localize, output_directory, capsys):
    run_localize("multihop", thinking=True)
    files_before = read_tree(output_directory)
    with pytest.raises(UsageError, match=r"multihop was localized in .* with --thinking"):
        run_localize()
    assert read_tree(output_directory) == files_before
    assert "multihop" not in run_localize(force=True).arguments[0]
    assert "omit multihop" in capsys.readouterr().err
    assert len(json.loads(run_localize("multihop").arguments[0].partition("=")[2])) == 2


def test_rerun_after_crash_gives_the_files_of_an_uninterrupted_run(
    run_localize, output_directory, next_release, tmp_path
):
    run_localize(format="swift")
    with record_crash_states(output_directory, tmp_path / "snapshots") as snapshots:
        run_localize(release=next_release, fps=1)
    expected = read_tree(output_directory)
    del expected[f"clips/{MANIFEST_NAME}"]  # It has modification times.
    for snapshot in snapshots[::4]:
        restore_snapshot(snapshot, output_directory)
        run_localize(release=next_release, fps=1)
        actual = read_tree(output_directory)
        del actual[f"clips/{MANIFEST_NAME}"]
        assert actual == expected


def test_directory_without_manifest_is_updated_and_loses_no_file(run_localize, output_directory, next_release):
    run_localize(format="swift")
    run_localize()
    for path in output_directory.rglob(MANIFEST_NAME):
        path.unlink()
    (output_directory / "cuegate_reward.py").write_text("edited")
    assert list_input_video_paths(output_directory) == []
    hashes = {
        compute_file_digest(output_directory / name)
        for name in read_tree(output_directory)
        if name != "streaming_settings.json"
    }
    run_localize(release=next_release)
    assert hashes <= {compute_file_digest(output_directory / name) for name in read_tree(output_directory)}
    assert not [*output_directory.glob("*swift*"), *output_directory.glob("*validation*")]
    assert len(read_tree(output_directory / "set_aside", "*.mp4")) == 1  # The other clips equal their replacements.
    assert list_input_video_paths(output_directory) == []
