import os
import random

import pytest

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.manifest import MANIFEST_NAME, read_output_manifest
from cuegate_assets.common.output_directory import DisplacedUserFileBackup, ManifestTrackedDirectory
from cuegate_assets_tests.support.user_files import UserFileTracker, read_tree, record_crash_states, restore_snapshot

NAMES = ["a.json", "b.mp4", ".hidden", "sub/c.txt", "sub/deep/d é\n.txt"]


def replace_contents(root, contents):
    with ManifestTrackedDirectory(root, DisplacedUserFileBackup(root)) as output:
        output.write_files({root / name: content for name, content in contents.items()})
        output.remove_tracked_files(root / name for name in NAMES if name not in contents)


@pytest.mark.parametrize("seed", range(10))
def test_user_files_survive_random_writes_and_removals(tmp_path, seed):
    rng, root = random.Random(seed), tmp_path / "output"
    user_files = UserFileTracker(root, tmp_path / "external", rng)
    for _ in range(6):
        for name in rng.sample([*NAMES, MANIFEST_NAME, ".a.json.draft", f".cuegate-{'0' * 32}.tmp"], 3):
            user_files.create_file(root / name)
        contents = {name: rng.randbytes(21) for name in rng.sample(NAMES, 3)}
        replace_contents(root, contents)
        assert {name: (root / name).read_bytes() for name in contents} == contents
        user_files.assert_preserved()


def test_rerun_after_crash_at_any_point_recognizes_own_files(tmp_path):
    root = tmp_path / "output"
    root.mkdir()
    with record_crash_states(root, tmp_path / "snapshots") as snapshots:
        replace_contents(root, {"a.json": b"first", "sub/c.txt": b"first"})
        replace_contents(root, {"a.json": b"second", "b.mp4": b"second"})
    assert len(snapshots) > 15
    for snapshot in snapshots:
        restore_snapshot(snapshot, root)
        replace_contents(root, {"a.json": b"third"})
        assert read_tree(root).keys() == {"a.json", MANIFEST_NAME}


def test_edit_that_preserves_size_and_mtime_is_not_deleted(tmp_path):
    replace_contents(tmp_path, {"b.mp4": b"ours"})
    status = (tmp_path / "b.mp4").stat()
    (tmp_path / "b.mp4").write_bytes(b"user")
    os.utime(tmp_path / "b.mp4", ns=(status.st_atime_ns, status.st_mtime_ns))
    replace_contents(tmp_path, {})
    assert list(read_tree(tmp_path / "set_aside").values()) == [b"user"]


def test_touched_video_is_recognized_and_its_mtime_is_stored(tmp_path):
    replace_contents(tmp_path, {"b.mp4": b"ours"})
    os.utime(tmp_path / "b.mp4", ns=(10**9, 10**9))
    with ManifestTrackedDirectory(tmp_path, DisplacedUserFileBackup(tmp_path)) as output:
        assert output.find_entry_matching_file(tmp_path / "b.mp4")
    assert [entry.mtime_ns for entry in read_output_manifest(tmp_path)["b.mp4"]] == [10**9]


def test_format_1_manifest_opens_despite_truncated_line_and_newer_format_is_refused(tmp_path):
    manifest = (
        '{"format": "cuegate-output-manifest", "format_version": 1}\n'
        '{"path": "a.json", "size": 3, "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}\n'
        '{"path": "b.m'
    )
    (tmp_path / "a.json").write_text("abc")
    (tmp_path / MANIFEST_NAME).write_text(manifest.replace(": 1}", ": 2}"))
    with pytest.raises(UsageError, match="format 2, from a newer CueGate"):
        replace_contents(tmp_path, {})
    (tmp_path / MANIFEST_NAME).write_text(manifest)
    replace_contents(tmp_path, {"b.mp4": b"new"})
    assert read_tree(tmp_path).keys() == {"b.mp4", MANIFEST_NAME}
