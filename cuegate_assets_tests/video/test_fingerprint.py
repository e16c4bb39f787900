"""Copies among rendered videos, and among simulated hashes where many videos are needed."""

import base64

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from cuegate_assets.contamination.fingerprint_sets import (
    FingerprintSet,
    find_shared_footage,
    find_train_validation_video_overlap,
    map_copies_to_originals,
)
from cuegate_assets.contamination.overlaps import find_benchmark_overlaps
from cuegate_assets.contamination.settings import Benchmark
from cuegate_assets.video.fingerprint import (
    QUERY_FPS,
    REFERENCE_FPS,
    TRACK_DTYPE,
    SerializedVideoFingerprint,
    VideoFingerprint,
    compute_signature,
)
from cuegate_assets.video.matching import find_video_copies
from cuegate_assets.video.probe import TransientDecodeError
from cuegate_assets_tests.support.project import compute_content_hash
from cuegate_assets_tests.support.rendering import encode_video_file, render_panning_frame

FPS = 5


class InlineDecoderPool:
    """Runs each job in this process."""

    def run_jobs_with_cache(self, label, function, jobs, version):
        return [function(job.path, *job.args) if job.path.exists() else TransientDecodeError() for job in jobs]

    def hash_files(self, directory, names):
        return {name: compute_content_hash(directory / name) for name in names}


def write_videos(directory, frames_by_name, crf=20):
    """Return each video's content hash by its name."""
    options = {"preset": "ultrafast", "crf": str(crf)}
    return {
        name: compute_content_hash(encode_video_file(directory / name, enumerate(frames), FPS, "libx264", options, {}))
        for name, frames in ((f"{stem}.mp4", frames) for stem, frames in frames_by_name.items())
    }


def render_pan(seed, start=0, frame_count=40, size=(128, 96)):
    return [render_panning_frame(seed, 6 * index, *size) for index in range(start, start + frame_count)]


def add_bars(frames, rows=0, columns=0, level=0):
    return [np.pad(frame, ((rows, rows), (columns, columns), (0, 0)), constant_values=level) for frame in frames]


def render_slide(text, frame_count=10):
    image = Image.new("RGB", (256, 192), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 256, 40), "navy")
    draw.text((20, 70), text, "black", ImageFont.load_default(18))
    return [np.asarray(image)] * frame_count


def render_fixed_camera(seed, frame_count=70):
    """A small square that moves slowly along a random path over one background."""
    waypoints = np.random.default_rng(seed).uniform(0, (86, 118), (frame_count // 10 + 2, 2))
    frames = [render_panning_frame(0, 0).copy() for _ in range(frame_count)]
    for index, frame in enumerate(frames):
        top, left = (int(np.interp(index / 10, range(len(waypoints)), axis)) for axis in waypoints.T)
        frame[top : top + 10, left : left + 10] = 255
    return frames


def test_only_edited_copies_match(tmp_path):
    frames, black = render_pan(1), [np.zeros((96, 128, 3), np.uint8)] * 10
    copies = {
        "trimmed_and_scaled": render_pan(1, 7, 30, (64, 48)),
        "letterboxed": add_bars(frames, rows=32),
        "pillarboxed_in_white": add_bars(frames, columns=40, level=255),
        "bars_around_bars": add_bars(add_bars(frames, rows=12), rows=8, columns=24, level=128),
        "mirrored": [frame[:, ::-1] for frame in frames],
        "mirrored_and_letterboxed": add_bars([frame[:, ::-1] for frame in frames], rows=16),
        "cropped": [frame[5:-5, 7:-7] for frame in frames],
    }
    content_hashes = write_videos(
        tmp_path, {**copies, "unrelated": add_bars(render_pan(3), rows=32), "black": black}, 30
    )
    sources = write_videos(tmp_path, {"original": frames, "other": render_pan(2)})
    expected = {(f"{name}.mp4", "original.mp4") for name in copies}

    def load_fingerprints(content_hashes, fps):
        return FingerprintSet.fingerprint_videos(InlineDecoderPool(), tmp_path, content_hashes, fps)

    assert (
        set(
            find_shared_footage(
                load_fingerprints(content_hashes, QUERY_FPS), load_fingerprints(sources, REFERENCE_FPS), 0.7
            )
        )
        == expected
    )
    backward = find_shared_footage(
        load_fingerprints(sources, QUERY_FPS), load_fingerprints(content_hashes, REFERENCE_FPS)
    )
    assert {pair[::-1] for pair in backward} == expected
    assert find_shared_footage(load_fingerprints({}, QUERY_FPS), load_fingerprints(sources, REFERENCE_FPS)) == []


def test_still_copy_is_shared_and_similar_slide_is_not(tmp_path):
    slide, blue = render_slide("Revenue in 2023\nRose by a half"), np.full((96, 128, 3), (0, 0, 255), np.uint8)
    train = write_videos(tmp_path, {"slide": slide, "blue": [blue] * 10})
    validation = {
        "reencoded": slide[:7],
        "reencoded_blue": [blue] * 8,
        "letterboxed": add_bars(slide, rows=32),
        "one_digit_changed": render_slide("Revenue in 2021\nRose by a half"),
        "other_slide": render_slide("Costs\n\n\nFell in every quarter"),
        "dark_red": [np.full_like(blue, (97, 0, 0))] * 10,  # the same luma as blue
    }
    overlap = find_train_validation_video_overlap(
        InlineDecoderPool(), tmp_path, train, write_videos(tmp_path, validation, 28)
    )
    assert overlap.shared == {"reencoded.mp4": "slide.mp4", "reencoded_blue.mp4": "blue.mp4"}
    assert set(overlap.undecided) - {"one_digit_changed.mp4"} == {"letterboxed.mp4"}


def test_fixed_camera_copy_is_shared_and_another_recording_is_not(tmp_path):
    recording = render_fixed_camera(1)
    train = write_videos(tmp_path, {"monday": recording})
    validation = {"copy": recording[12:], "tuesday": render_fixed_camera(2), "short_cut": recording[20:28]}
    overlap = find_train_validation_video_overlap(
        InlineDecoderPool(), tmp_path, train, write_videos(tmp_path, validation, 26)
    )
    assert overlap.shared == {"copy.mp4": "monday.mp4"}
    assert "short_cut.mp4" in overlap.undecided


@pytest.mark.parametrize("failed_split", ["train", "validation"])
def test_transient_decode_error_leaves_validation_undecided(tmp_path, failed_split):
    splits = {"train": write_videos(tmp_path, {"a": render_pan(1, frame_count=5)})}
    splits["validation"] = write_videos(tmp_path, {"b": render_pan(2, frame_count=5)})
    assert find_train_validation_video_overlap(InlineDecoderPool(), tmp_path, **splits) == ({}, [])
    (tmp_path / next(iter(splits[failed_split]))).unlink()
    assert find_train_validation_video_overlap(InlineDecoderPool(), tmp_path, **splits) == ({}, ["b.mp4"])


def test_benchmark_coverage_counts_unaligned_lookalike_as_cannot_tell(tmp_path):
    frames = render_pan(1, frame_count=60)
    pool = write_videos(tmp_path, {"reversed": frames[::-1], "unrelated": render_pan(2)})
    write_videos(tmp_path / "benchmark", {"original": frames})
    (tmp_path / "benchmark.json").write_text('[{"video": "original.mp4"}]')
    benchmark = Benchmark.model_construct(
        name="b", annotations=tmp_path / "benchmark.json", video_root=tmp_path / "benchmark"
    )
    overlaps = find_benchmark_overlaps(pool, tmp_path, [benchmark], InlineDecoderPool())
    assert overlaps == ({}, {"b": {"videos": 1, "matched": 0, "cannot_tell": ["original.mp4"], "pool_untold": 1}})


def test_only_still_video_is_flagged_and_has_thumbnail(tmp_path):
    write_videos(tmp_path, {"still": render_slide("Title"), "pan": render_pan(1)})
    still, pan = (
        SerializedVideoFingerprint(*compute_signature(tmp_path / name, QUERY_FPS)) for name in ("still.mp4", "pan.mp4")
    )
    assert still.is_still and still.thumbnail
    assert not pan.is_still and pan.thumbnail is None


def generate_random_hashes(rng, count):
    return rng.integers(0, 2**64, count, np.uint64)


def flip_one_bit(rng, hashes):
    return hashes ^ (np.uint64(1) << rng.integers(0, 64, len(hashes), np.uint64))


def create_fingerprint(hashes, fps=1, motion=0):
    track = np.zeros(len(hashes), TRACK_DTYPE)
    track["time"], track["appearance"], track["motion"] = np.arange(len(hashes)) / fps, hashes, motion
    return VideoFingerprint([track])


class SimulatedDecoderPool:
    """Returns the signature of the hashes that are stored under a job's content hash."""

    def __init__(self, hashes_by_content):
        self.hashes_by_content = hashes_by_content

    def run_jobs_with_cache(self, label, function, jobs, version):
        tracks = (create_fingerprint(self.hashes_by_content[job.content_hash]).tracks for job in jobs)
        return [
            SerializedVideoFingerprint(job.content_hash, [base64.b64encode(track.tobytes()).decode()], None, False)
            for job, (track,) in zip(jobs, tracks, strict=True)
        ]


def test_compilation_of_excerpts_is_found():
    source = generate_random_hashes(np.random.default_rng(0), 1500)
    compilation = np.concatenate([source[start : start + 40 : 5] for start in (900, 100, 1300, 500)])
    matches = find_video_copies(
        {"compilation": create_fingerprint(compilation)}, {"source": create_fingerprint(source, 5)}
    )
    assert list(matches.copies) == [("compilation", "source")]


def test_motion_decides_between_videos_of_one_scene():
    rng = np.random.default_rng(0)
    scene, motion = generate_random_hashes(rng, 1).repeat(20), generate_random_hashes(rng, 20)
    queries = {
        "copy": create_fingerprint(scene[5:], motion=flip_one_bit(rng, motion[5:])),
        "other_motion": create_fingerprint(scene, motion=generate_random_hashes(rng, 20)),
        "other_scene": create_fingerprint(generate_random_hashes(rng, 1).repeat(20), motion=motion),
        "no_motion": create_fingerprint(scene),
    }
    matches = find_video_copies(queries, {"original": create_fingerprint(scene, motion=motion)})
    assert matches == ({("copy", "original"): 1}, {("no_motion", "original")})


def test_shared_intro_hides_no_copy_and_pair_count_is_linear(tmp_path):
    rng = np.random.default_rng(0)
    intro = generate_random_hashes(rng, 12)  # so long that a copy's own frames alone are too few
    hashes = {
        f"{index:03}": np.append(flip_one_bit(rng, intro), generate_random_hashes(rng, 15)) for index in range(80)
    }
    hashes["copy"] = flip_one_bit(rng, hashes["079"])
    fingerprint_set = FingerprintSet.fingerprint_videos(
        SimulatedDecoderPool(hashes), tmp_path, {name: name for name in hashes}, REFERENCE_FPS
    )
    assert map_copies_to_originals(fingerprint_set) == {"copy": "079"}
    pairs = find_shared_footage(fingerprint_set, fingerprint_set)
    assert len(pairs) <= 17 * len(hashes)
    assert {pair[0] for pair in pairs if pair[0] != pair[1]} == hashes.keys()


def test_all_copies_match_regardless_of_names_and_order(tmp_path):
    rng = np.random.default_rng(0)
    source = generate_random_hashes(rng, 10)
    versions = [source, source ^ np.uint64(0b111)]  # two groups, each closer within than to the other
    hashes = {f"{index:02}": flip_one_bit(rng, versions[index // 25]) for index in range(50)}
    decoders, content_hashes = SimulatedDecoderPool(hashes | {"train": source}), {name: name for name in hashes}
    assert (
        find_train_validation_video_overlap(decoders, tmp_path, {"train": "train"}, content_hashes).shared.keys()
        == content_hashes.keys()
    )
    fingerprint_set = FingerprintSet.fingerprint_videos(decoders, tmp_path, content_hashes, REFERENCE_FPS)
    assert map_copies_to_originals(fingerprint_set).keys() == content_hashes.keys() - {"00"}

    moved = {f"moved/{index}": str(content_hash) for index, content_hash in enumerate(rng.permutation(list(hashes)))}
    moved_set = FingerprintSet.fingerprint_videos(decoders, tmp_path, moved, REFERENCE_FPS)
    moved_pairs = [(moved[one], moved[other]) for one, other in find_shared_footage(moved_set, moved_set)]
    assert moved_pairs == find_shared_footage(fingerprint_set, fingerprint_set)
