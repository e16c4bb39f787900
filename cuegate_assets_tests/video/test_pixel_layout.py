"""Anamorphic and interlaced sources, which a trainer's loader would show squeezed or combed."""

from fractions import Fraction

import av
import numpy as np
import pytest

from cuegate_assets.video.analysis import analyze_video
from cuegate_assets.video.frames import Clip, decode_clip
from cuegate_assets.video.preflight import preflight_windows
from cuegate_assets.video.stills import StillFrameRequest, extract_thumbnails
from cuegate_assets_tests.support.rendering import draw_barcode, read_barcode, render_panning_frame

FPS, FRAME_COUNT = 10, 12


def write_video(path, *, pixel_aspect=1, field_order=None, flag_frames=True, codec="libx264"):
    """Frame n carries the barcode 2n. With `field_order`, its second field carries 2n + 1."""
    options = {"flags": "+ildct"} if field_order else {}
    if field_order and codec == "libx264":
        options["x264-params"] = f"{field_order}=1"
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(width=128, height=96, format="yuv420p", time_base=Fraction(1, FPS)),
        graph.add("setfield", field_order if field_order and flag_frames else "auto"),
        graph.add("buffersink"),
    ).configure()
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, FPS, options)
        stream.width, stream.height, stream.thread_count = 128, 96, 1
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        for index in range(FRAME_COUNT):
            pixels = draw_barcode(2 * index, render_panning_frame(0, 0))
            if field_order:
                second_field = slice(1 if field_order == "tff" else 0, None, 2)
                pixels[second_field] = draw_barcode(2 * index + 1, render_panning_frame(0, 0))[second_field]
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
            frame.pts, frame.time_base = index, Fraction(1, FPS)
            graph.vpush(frame)
            container.mux(stream.encode(graph.vpull()))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, True),
        ({"pixel_aspect": Fraction(1280, 1281)}, True),
        ({"pixel_aspect": Fraction(16, 15)}, False),
        ({"pixel_aspect": Fraction(1, 2)}, False),
        ({"field_order": "tff"}, False),
        ({"field_order": "bff"}, False),
    ],
)
def test_only_progressive_source_with_square_pixels_is_read_directly(tmp_path, options, expected):
    path = write_video(tmp_path / "source.mp4", **options)
    (result,) = preflight_windows(path, [(0, 1)], 2, 60, 50_176)
    assert result.status == "ok"
    assert (result.source_end is not None) == analyze_video(path).is_plain == expected


@pytest.mark.parametrize("field_order", ["tff", "bff"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"flag_frames": False}), ("a.mkv", {}), ("a.mov", {"codec": "mpeg2video"})],
)
def test_interlaced_frame_shows_only_first_field(tmp_path, field_order, name, options):
    path = write_video(tmp_path / name, field_order=field_order, **options)
    frames = decode_clip(Clip(path, "", 0, 1, (0, 0.3, 1), 50_176))
    assert [read_barcode(pixels) for pixels in frames] == [0, 6, 20]
    for pixels in frames:
        assert pixels.shape == (96, 128, 3)
        assert np.ptp(pixels[2:8, 4, 1]) < 40  # the lowest bit, in which the two fields differ
    (jpeg,) = extract_thumbnails([StillFrameRequest(path, "", 0.3)]).values()
    assert read_barcode(jpeg) == 6
