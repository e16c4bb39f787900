from fractions import Fraction

import av
import numpy as np
import pytest

from cuegate_assets.video.frame_conversion import fit_to_patch_grid
from cuegate_assets.video.frames import Clip, decode_clips, sample_jpeg_frames, sample_uniform_times
from cuegate_assets.video.preflight import preflight_windows
from cuegate_assets.video.probe import UnreadableVideoError
from cuegate_assets_tests.support.edge_case_videos import VALID_VIDEO_NAMES, get_frame_numbers_by_tick
from cuegate_assets_tests.support.rendering import read_barcode, write_numbered_video
from cuegate_assets_tests.support.trainer_loading import get_frame_number_at


def create_clip(path, start, end):
    return Clip(path, "", start, end, sample_uniform_times(start, end, 6), 50_176)


@pytest.mark.parametrize("name", VALID_VIDEO_NAMES)
@pytest.mark.parametrize(("start", "end"), [(0, 2.51), (3.31, 3.99), (2.95, 4.71)])
def test_sampled_frames_match_their_times_and_are_upright(awkward_videos, name, start, end):
    (path,) = awkward_videos.glob(f"{name}.*")
    frames = sample_jpeg_frames(create_clip(path, start, end))
    assert frames.times == pytest.approx(sample_uniform_times(start, end, 6), abs=0.001)
    assert list(map(read_barcode, frames.jpegs)) == [
        get_frame_number_at(get_frame_numbers_by_tick(name), time) for time in frames.times
    ]
    assert (frames.width, frames.height) == (128, 96)


def test_distant_windows_in_irregular_file_decode_correct_frames(tmp_path):
    path = write_numbered_video(tmp_path / "long.mkv", range(600), fps=10)
    clips = [create_clip(path, start, start + 1) for start in (50, 3, 27)]
    barcodes = {index: list(map(read_barcode, frames)) for index, frames in decode_clips(clips)}
    assert barcodes == {index: list(range(first, first + 11, 2)) for index, first in enumerate((500, 30, 270))}


def test_concatenated_recordings_are_rejected(awkward_videos, tmp_path):
    second = write_numbered_video(tmp_path / "second.ts", range(1000, 1060))
    (tmp_path / "joined.ts").write_bytes(second.read_bytes() + (awkward_videos / "transport.ts").read_bytes())
    with pytest.raises(UnreadableVideoError, match="timestamps jump backward"):
        sample_jpeg_frames(create_clip(tmp_path / "joined.ts", 0, 1))


def write_solid_color_video(path, planes, pixel_format, **codec_attributes):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, width=128, height=96, pix_fmt=pixel_format)
        for name, value in codec_attributes.items():
            setattr(stream.codec_context, name, value)
        for number in range(4):
            frame = av.VideoFrame(128, 96, pixel_format)
            for plane, value in zip(frame.planes, planes, strict=True):
                plane.update(np.full(plane.buffer_size // value.nbytes, value))
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


# The 10-bit Y, Cb and Cr of the red (220, 30, 30) in PQ and in HLG, with white at 203 nits.
@pytest.mark.parametrize(("transfer", "planes"), [(16, (372, 451, 600)), (18, (364, 414, 698))])
def test_hdr_is_tone_mapped_and_requires_rendered_clip(tmp_path, transfer, planes):
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    path = write_solid_color_video(tmp_path / "hdr.mp4", np.array(planes, np.uint16), "yuv420p10le", **tags)
    ((_, frames),) = decode_clips([create_clip(path, 0, 0.3)])
    assert frames[0][48, 64].tolist() == pytest.approx([220, 30, 30], abs=16)
    assert preflight_windows(path, [(0, 0.3)], 2, 60, 4096)[0].source_end is None


def test_anamorphic_pixels_are_made_square(tmp_path):
    grey = np.array([128] * 3, np.uint8)
    frames = sample_jpeg_frames(
        create_clip(
            write_solid_color_video(tmp_path / "wide.mp4", grey, "yuv420p", sample_aspect_ratio=Fraction(2)), 0, 0.3
        )
    )
    assert (frames.width, frames.height) == (256, 96)


@pytest.mark.parametrize(
    ("name", "start", "end"), [("corrupt_keyframe", 4, 5), ("starts_after_audio", 0, 1), ("empty", 0, 1)]
)
def test_corrupt_or_empty_window_raises(awkward_videos, name, start, end):
    with pytest.raises(UnreadableVideoError):
        sample_jpeg_frames(create_clip(awkward_videos / f"{name}.mp4", start, end))


def test_playlist_with_video_extension_is_rejected(awkward_videos, tmp_path):
    (tmp_path / "good.mp4").symlink_to(awkward_videos / "good.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile good.mp4\n")
    with pytest.raises(UnreadableVideoError):
        sample_jpeg_frames(create_clip(tmp_path / "list.mp4", 0, 1))


@pytest.mark.parametrize(
    ("size", "max_pixels", "expected"),
    [
        ((1920, 1080), 2_073_600, (1920, 1088)),
        ((3840, 2160), 2_073_600, (1920, 1056)),
        ((320, 192), 2_073_600, (320, 192)),
    ],
)
def test_fitted_size_respects_max_pixels_and_never_upscales(size, max_pixels, expected):
    assert fit_to_patch_grid(*size, max_pixels) == expected
