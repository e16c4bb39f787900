from cuegate_assets.common.output_directory import DisplacedUserFileBackup, ManifestTrackedDirectory
from cuegate_assets.video.listing import compute_video_directory_digest, list_input_video_paths


def test_listing_follows_links_skips_hidden_files_and_versions_only_videos(tmp_path):
    root, linked_directory = tmp_path / "videos", tmp_path / "elsewhere"
    names = ["a b.mp4", "sub/CLIP.MOV", "视频 é.mkv", ".DS_Store", "._a b.mp4", "notes.txt", ".trash/old.mp4"]
    for path in [*(root / name for name in names), linked_directory / "far.mp4"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (root / "linked").symlink_to(linked_directory)
    (root / "sub/loop").symlink_to(root)
    assert list_input_video_paths(root) == ["a b.mp4", "linked/far.mp4", "sub/CLIP.MOV", "视频 é.mkv"]

    initial_version = compute_video_directory_digest(root)
    (root / "notes.txt").write_text("changed")
    assert compute_video_directory_digest(root) == initial_version
    (root / "a b.mp4").write_text("changed")
    assert compute_video_directory_digest(root) != initial_version


def test_link_loops_are_skipped(tmp_path):
    (tmp_path / "a.mp4").touch()
    for name, target in {"me": "me", "me.mp4": "me.mp4", "x": "y", "y": "x", "through": "a.mp4/b"}.items():
        (tmp_path / name).symlink_to(target)
    assert list_input_video_paths(tmp_path) == ["a.mp4"]


def test_only_user_videos_are_listed_beside_generated_videos(tmp_path):
    clip, replaced_clip, legacy_clip = (f"streaming-{digit * 20}.mp4" for digit in "012")
    with ManifestTrackedDirectory(tmp_path / "new/clips", DisplacedUserFileBackup(tmp_path / "new")) as output:
        output.write_files({output.root / clip: b"clip", output.root / replaced_clip: b"clip"})
    user_videos = [
        "cache/media/holiday.mp4",
        f"clips/{clip}",
        f"new/clips/{replaced_clip}",
        "old/clips/streaming-1.mp4",
    ]
    generated = ["cache/videos.sqlite", f"cache/media/{'a' * 32}.mp4", "old/streaming_settings.json"]
    for name in [*user_videos, *generated, f"old/clips/{legacy_clip}", "moved.mp4"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("other content")
    DisplacedUserFileBackup(tmp_path).move_path_to_backup(tmp_path / "moved.mp4")
    assert list_input_video_paths(tmp_path) == user_videos
    assert list_input_video_paths(tmp_path / "new/clips") == [replaced_clip]
