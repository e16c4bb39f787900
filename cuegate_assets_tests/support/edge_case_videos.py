"""One test video for each container or stream feature that can mislead the trainer's loader.

Frame n is displayed at n / 30 s.
"""

import struct
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np

from cuegate_assets_tests.support.rendering import write_numbered_video

FPS, DURATION_S = 30, 8
ALL_FRAMES = range(FPS * DURATION_S)
CUT_FRAME_INDEX = 42
VALID_VIDEO_NAMES = [
    *("good", "matroska", "transport", "program_stream", "open_gop", "hevc", "vp9", "av1"),
    *("slow_then_fast", "fast_then_slow", "dropped_second", "long_still", "starts_after_audio"),
    *("copied_cut", "hidden_tail", "h264_b_frames", "mpeg4_b_frames"),
    *("quarter_turn", "half_turn", "three_quarter_turn", "mirrored"),
]
_FAST_START = {"movflags": "+faststart"}


def _write_patched_copy(source_path, target_path, offset, data):
    """Copy `source_path` to `target_path`, overwriting the bytes at `offset` with `data`."""
    content = bytearray(source_path.read_bytes())
    content[offset : offset + len(data)] = data
    target_path.write_bytes(content)


def _write_with_display_matrix(path, transform, a, b, c, d):
    """Write a video whose frames are stored with `transform`, and whose display matrix (a, b, c, d) undoes it."""
    write_numbered_video(path, ALL_FRAMES, transform=transform, container_options=_FAST_START)
    matrix = struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    _write_patched_copy(path, path, path.read_bytes().index(b"tkhd") + 44, matrix)


def _cut_with_stream_copy(source_path, target_path, first_frame):
    """Cut like `ffmpeg -ss … -c copy`: frames before `first_frame` stay in the file, hidden by an edit list."""
    with av.open(str(source_path)) as source, av.open(str(target_path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            pts_offset = int(first_frame / FPS / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - pts_offset, packet.dts - pts_offset, stream
            target.mux(packet)


def get_frame_numbers_by_tick(name):
    """Return the number of each displayed frame of the valid video `name`, keyed by its tick on the 30 fps clock."""
    numbers_by_name = {
        "slow_then_fast": [n for n in ALL_FRAMES if n >= 120 or n % 6 == 0],
        "fast_then_slow": [n for n in ALL_FRAMES if n < 120 or n % 6 == 0],
        "dropped_second": [n for n in ALL_FRAMES if not 30 <= n < 60],
        "long_still": [n for n in ALL_FRAMES if not 45 < n < 200],
        "starts_after_audio": ALL_FRAMES[60:],
        "hidden_tail": ALL_FRAMES[:150],
    }
    if name == "copied_cut":
        return {n - CUT_FRAME_INDEX: n for n in ALL_FRAMES[CUT_FRAME_INDEX:]}
    delay_ticks = 1 if name.endswith("b_frames") else 0  # AVI displays the first frame of such a stream one tick late
    return {n + delay_ticks: n for n in numbers_by_name.get(name, ALL_FRAMES)}


def write_edge_case_videos(directory):
    """Write the valid and the corrupt videos into `directory`, and return `directory`."""
    reference_path = write_numbered_video(directory / "good.mp4", ALL_FRAMES, container_options=_FAST_START)
    content = reference_path.read_bytes()
    for name in ("slow_then_fast", "fast_then_slow", "dropped_second", "long_still"):
        write_numbered_video(directory / f"{name}.mp4", get_frame_numbers_by_tick(name))
    write_numbered_video(directory / "starts_after_audio.mp4", ALL_FRAMES[60:], with_audio_s=DURATION_S)
    write_numbered_video(directory / "transport.ts", ALL_FRAMES)
    write_numbered_video(directory / "matroska.mkv", ALL_FRAMES)
    write_numbered_video(
        directory / "open_gop.mp4",
        ALL_FRAMES,
        options={"x264-params": "open-gop=1:keyint=50:scenecut=0:b-adapt=0", "bf": "3"},
    )
    write_numbered_video(
        directory / "hevc.mp4",
        ALL_FRAMES,
        codec="libx265",
        options={"preset": "ultrafast", "x265-params": "log-level=none:keyint=60"},
    )
    write_numbered_video(
        directory / "vp9.webm",
        ALL_FRAMES,
        codec="libvpx-vp9",
        options={"deadline": "realtime", "cpu-used": "8", "g": "60"},
    )
    # Under root, SVT-AV1 permanently gives the calling thread real-time priority, so use a temporary thread.
    with ThreadPoolExecutor(1) as executor:
        executor.submit(
            write_numbered_video,
            directory / "av1.mp4",
            ALL_FRAMES,
            codec="libsvtav1",
            options={"preset": "12", "g": "60"},
        ).result()
    write_numbered_video(directory / "one_frame.mp4", [0])
    write_numbered_video(directory / "h264_b_frames.avi", ALL_FRAMES)
    write_numbered_video(directory / "mpeg4_b_frames.avi", ALL_FRAMES, codec="mpeg4", options={"bf": "2", "b": "600k"})
    write_numbered_video(directory / "program_stream.vob", ALL_FRAMES)
    _cut_with_stream_copy(reference_path, directory / "copied_cut.mp4", first_frame=CUT_FRAME_INDEX)
    _write_with_display_matrix(directory / "quarter_turn.mp4", np.rot90, 0, 1, -1, 0)
    _write_with_display_matrix(directory / "three_quarter_turn.mp4", lambda frame: np.rot90(frame, -1), 0, -1, 1, 0)
    _write_with_display_matrix(directory / "half_turn.mp4", lambda frame: frame[::-1, ::-1], -1, 0, 0, -1)
    _write_with_display_matrix(directory / "mirrored.mp4", lambda frame: frame[:, ::-1], -1, 0, 0, 1)
    _write_patched_copy(
        reference_path, directory / "hidden_tail.mp4", content.index(b"elst") + 12, struct.pack(">I", 5000)
    )
    with av.open(str(reference_path)) as container:
        keyframe = [packet for packet in container.demux() if packet.is_keyframe][2]
    _write_patched_copy(
        reference_path, directory / "corrupt_keyframe.mp4", keyframe.pos + keyframe.size // 2, bytes(64)
    )
    _write_patched_copy(reference_path, directory / "corrupt_middle.mp4", len(content) // 2, bytes(len(content) // 15))
    (directory / "truncated.mp4").write_bytes(content[: len(content) * 6 // 10])
    (directory / "no_index.mp4").write_bytes((directory / "open_gop.mp4").read_bytes()[:5000])
    (directory / "empty.mp4").touch()
    return directory
