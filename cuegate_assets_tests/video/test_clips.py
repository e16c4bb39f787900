"""Tests of rendered clips, read with the trainer's loader."""

import io
import itertools

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.output_directory import DisplacedUserFileBackup, ManifestTrackedDirectory
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.settings import DEMO_CONFIG
from cuegate_assets.training.media import ClipWithSourceHash, render_clips
from cuegate_assets.video.clips import (
    SourceVideoSpans,
    TimeSpan,
    build_training_clip,
    compute_source_times_in_playback_order,
    create_unedited_clip,
)
from cuegate_assets.video.encode import encode_mp4
from cuegate_assets.video.frames import sample_jpeg_frames, sample_uniform_times
from cuegate_assets_tests.support.edge_case_videos import VALID_VIDEO_NAMES, get_frame_numbers_by_tick
from cuegate_assets_tests.support.project import compute_content_hash
from cuegate_assets_tests.support.rendering import encode_video_file as write_video
from cuegate_assets_tests.support.rendering import render_panning_frame
from cuegate_assets_tests.support.trainer_loading import (
    READER_BACKENDS,
    get_frame_number_at,
    load_frame_numbers,
    load_video_entry,
)

WINDOWS = [(0, 2.04), (0, 4.1), (2.21, 4.72), (4.3, 4.31)]


def render_entries(path, clips, policy, output_directory, decoders):
    requested_clips = [ClipWithSourceHash(compute_content_hash(path), clip) for clip in clips]
    output_directory.mkdir(exist_ok=True)
    paths = [output_directory / f"{compute_digest(*clip)}.mp4" for clip in requested_clips]
    with ManifestTrackedDirectory(output_directory, DisplacedUserFileBackup(output_directory)) as output:
        return [
            entry._asdict() for entry in render_clips(requested_clips, paths, path.parent, output, policy, decoders)
        ]


@pytest.mark.parametrize("name", VALID_VIDEO_NAMES)
def test_rendered_clip_frames_are_ordered_and_span_the_window(awkward_videos, decoders, tmp_path, name):
    (path,) = awkward_videos.glob(f"{name}.*")
    clips, source_numbers = (
        [create_unedited_clip(path.name, *window) for window in WINDOWS],
        get_frame_numbers_by_tick(name),
    )
    for fps in (1, 2, 4):
        entries = render_entries(path, clips, FramePolicy(fps=fps), tmp_path / str(fps), decoders)
        for (start, end), entry in zip(WINDOWS, entries, strict=True):
            for reader in READER_BACKENDS:
                numbers = load_frame_numbers(entry, reader)
                assert len(numbers) == max(4, int((end - start) * fps) // 2 * 2)
                assert numbers == sorted(numbers)
                assert (numbers[0], numbers[-1]) == (
                    get_frame_number_at(source_numbers, start),
                    get_frame_number_at(source_numbers, end),
                )


@pytest.mark.parametrize("reader", READER_BACKENDS)
@pytest.mark.parametrize("policy", [FramePolicy(), FramePolicy(fps=2, max_pixels=200_704)])
def test_trainer_loads_same_frames_as_model_request(decoders, tmp_path, reader, policy):
    path = DEMO_CONFIG.parent / "videos/stories/eight_scenes.mp4"
    edited_clip = SourceVideoSpans(source=path.name, spans=[TimeSpan(start=9, end=20), TimeSpan(start=2, end=9)])
    clips = [create_unedited_clip(path.name, 3.3, 17.9), edited_clip]
    for clip, entry in zip(clips, render_entries(path, clips, policy, tmp_path, decoders), strict=True):
        request_frames, (loaded, times) = (
            sample_jpeg_frames(build_training_clip(path.parent, "", clip, policy)),
            load_video_entry(entry, reader),
        )
        request_pixels = np.array([np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in request_frames.jpegs], float)
        assert loaded.shape == request_pixels.shape
        assert times == pytest.approx(request_frames.times, abs=0.002)
        assert np.abs(loaded - request_pixels).mean() <= 2


def test_edited_clip_plays_spans_in_order(awkward_videos, decoders, tmp_path):
    edited_clip = SourceVideoSpans(source="good.mp4", spans=[TimeSpan(start=4, end=7), TimeSpan(start=0, end=4)])
    (entry,) = render_entries(awkward_videos / "good.mp4", [edited_clip], FramePolicy(fps=1.2), tmp_path, decoders)
    assert load_frame_numbers(entry) == [120, 150, 180, 210, 0, 30, 60, 90]


def test_narrow_video_loads_with_small_max_pixels(decoders, tmp_path):
    path = write_video(tmp_path / "strip.mp4", ((n, render_panning_frame(0, n, 32, 640)) for n in range(20)), 10)
    (entry,) = render_entries(
        path, [create_unedited_clip(path.name, 0, 1.5)], FramePolicy(max_pixels=16_384), tmp_path, decoders
    )
    assert load_video_entry(entry)[0].shape == (4, 544, 32, 3)


@given(st.integers(1, 70), st.floats(0.1, 3600))
def test_loader_range_for_clip_duration_includes_last_frame(pair_count, duration_s):
    from qwen_vl_utils.vision_process import calculate_video_frame_range

    with av.open(io.BytesIO(encode_mp4([np.zeros((32, 32, 3), np.uint8)] * 2 * pair_count, duration_s))) as container:
        stream = container.streams.video[0]
        assert (stream.frames - 1) / stream.average_rate == pytest.approx(duration_s, abs=0.002)
        entry = {"video_start": 0, "video_end": duration_s}
        assert calculate_video_frame_range(entry, stream.frames, float(stream.average_rate))[2] == 2 * pair_count


@given(st.lists(st.integers(1, 999), min_size=1, max_size=5, unique=True), st.integers(2, 70), st.randoms())
def test_span_permutation_preserves_frame_pairs(cuts, pair_count, random_generator):
    boundaries = [0, *sorted(cut / 10 for cut in cuts), 100]
    spans = [TimeSpan(start=start, end=end) for start, end in itertools.pairwise(boundaries)]
    random_generator.shuffle(spans)
    times, unedited_times = (
        compute_source_times_in_playback_order(spans, 2 * pair_count),
        sample_uniform_times(0, 100, 2 * pair_count),
    )
    assert sorted(zip(times[::2], times[1::2], strict=True)) == list(
        zip(unedited_times[::2], unedited_times[1::2], strict=True)
    )
