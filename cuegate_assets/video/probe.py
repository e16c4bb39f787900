"""Reading a video's metadata and frame timestamps from its packets, without decoding."""

import bisect
import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Stream
from av.video.stream import VideoStream

from cuegate_assets.common.files import FileStat, get_file_stat

MAX_PIXELS = 8192 * 4352
MAX_FRAMES = 6 * 3600 * 60
TIME_TOLERANCE_S = 1e-6  # tolerance for comparing timestamps
_MAX_START_TIME_S = 0.001

# Playlist formats are excluded: they can make FFmpeg open other files or network URLs.
_ALLOWED_FORMATS = "mov,matroska,mpegts,avi,flv,mpeg,mpegvideo,asf,ogg,gif"
_IDR_SLICE, _SEQUENCE_PARAMETER_SET = 5, 7


class UnreadableVideoError(Exception):
    """A video cannot be decoded. The message contains no path, since it may be published in a release."""


class TransientDecodeError(UnreadableVideoError):
    """A failure that the host may have caused rather than the file. It is never cached."""


@dataclass(frozen=True)
class VideoStreamInfo:
    width: int
    height: int
    fps: float
    pts: list[int]  # per frame, in display order
    times: list[float]  # the same in seconds, from the container's start
    keyframes: list[int]  # indices into `pts`
    non_reference_pts: set[int]  # the pts of the non-reference frames; valid only if `irregularity` is None
    irregularity: str | None  # why frame indices cannot be computed from times in this file
    end_time: float  # when the last frame ends, which may be after `duration` in a variable-rate file

    @property
    def duration(self) -> float:
        """The duration in seconds, assuming that the last frame lasts 1 / `fps`."""
        return self.times[-1] + 1 / self.fps

    def get_frame_index(self, time: float) -> int:
        """Return the index of the frame displayed at `time`, or 0 if `time` precedes the first frame."""
        return max(0, bisect.bisect_right(self.times, time + TIME_TOLERANCE_S) - 1)

    def find_preceding_keyframe(self, index: int) -> int:
        return self.keyframes[bisect.bisect_right(self.keyframes, index) - 1]


def _is_h264_mp4(container: InputContainer, stream: Stream | None) -> bool:
    codec = stream and stream.codec_context
    if not codec or codec.name != "h264":
        return False
    return "mp4" in container.format.name and (codec.extradata or b"")[:1] == b"\1"


def _open_video_container(path: Path) -> InputContainer:
    """Open `path`. For H.264 in MP4, whose header is complete, skip the frame that FFmpeg decodes to probe a stream."""
    options = {"format_whitelist": _ALLOWED_FORMATS, "protocol_whitelist": "file"}
    open_with_options = functools.partial(av.open, str(path), "r", metadata_errors="ignore")
    container = open_with_options(container_options=options | {"codec_whitelist": "none"})
    if _is_h264_mp4(container, container.streams.best("video")):
        return container
    container.close()
    return open_with_options(container_options=options)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        with _open_video_container(path) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream) or stream.codec_context is None:
                raise UnreadableVideoError("the file has no video stream with a supported codec")
            if stream.width * stream.height > MAX_PIXELS:
                raise UnreadableVideoError(
                    f"frame size {stream.width}×{stream.height} exceeds the limit of {MAX_PIXELS:,} pixels (8K)"
                )
            stream.codec_context.thread_count = 1  # parallelism is across videos instead
            yield container, stream
    except OSError as error:
        raise TransientDecodeError(error.strerror) from None
    except MemoryError:  # PyAV's subclass is also an FFmpegError, so this clause comes first
        raise TransientDecodeError("the decoder ran out of memory") from None
    except av.FFmpegError as error:
        raise UnreadableVideoError(error.strerror) from None


def convert_pts_to_seconds(container: InputContainer, stream: VideoStream, pts: int) -> float:
    assert stream.time_base is not None
    return pts * stream.time_base.numerator / stream.time_base.denominator - (container.start_time or 0) / av.time_base


def get_packet_pts(packet: "av.Packet[VideoStream]") -> int | None:
    """Return the pts of `packet`, or its dts if it has none."""
    return packet.dts if packet.pts is None else packet.pts


def probe_video(path: Path) -> VideoStreamInfo:
    """Return the size, frame times and keyframes of the video at `path`. Raises `UnreadableVideoError`."""
    return _build_stream_info_from_packets(path, get_file_stat(path))


def read_duration(path: Path) -> float:
    return probe_video(path).duration


def read_video_header(path: Path) -> tuple[float, int, int]:
    """Return the duration, width and height from the header of `path`. Scan the packets if it has no duration."""
    with open_video(path) as (container, stream):
        header_duration, width, height = container.duration, stream.width, stream.height
    return header_duration / av.time_base if header_duration else read_duration(path), width, height


@functools.lru_cache(maxsize=4)  # a video's segments are decoded one after another
def _build_stream_info_from_packets(path: Path, _: FileStat | None) -> VideoStreamInfo:
    with open_video(path) as (container, stream):
        extradata = stream.codec_context.extradata or b""
        has_4_byte_lengths = (
            extradata[4:5] == b"\xff"
        )  # 4-byte NAL length prefixes, as `_inspect_h264_packet_for_irregularity` assumes
        irregularity = None if _is_h264_mp4(container, stream) and has_4_byte_lengths else "not H.264 in MP4"
        frames: list[tuple[int, bool, int]] = []  # pts, is_keyframe, duration
        unreferenced = set()
        latest_dts, ticks_per_s = -math.inf, 1 / float(stream.time_base or 1)
        for packet in container.demux(stream):
            pts = get_packet_pts(packet)
            if not packet.size or pts is None:
                continue
            if packet.dts is not None and packet.dts < latest_dts - ticks_per_s:
                raise UnreadableVideoError(
                    f"timestamps jump backward (dts {latest_dts} to {packet.dts}), as in concatenated recordings. "
                    "Re-encode the video"
                )
            latest_dts = latest_dts if packet.dts is None else packet.dts
            if not irregularity:
                irregularity, is_reference = _inspect_h264_packet_for_irregularity(packet, extradata)
                if not is_reference:
                    unreferenced.add(pts)
            if not packet.is_discard:
                frames.append((pts, packet.is_keyframe, packet.duration or 0))
            if len(frames) > MAX_FRAMES:
                raise UnreadableVideoError(f"the video exceeds the limit of {MAX_FRAMES:,} frames")
        rate = stream.average_rate or stream.guessed_rate
        if not frames or not rate:
            raise UnreadableVideoError(
                f"the video stream has {len(frames)} frames at frame rate {rate}; both must be positive"
            )
        frames.sort()
        times = [convert_pts_to_seconds(container, stream, pts) for pts, _, _ in frames]
        if len(frames) != stream.frames or not frames[0][1]:
            irregularity = irregularity or "frames are missing"
        if abs(times[0]) > _MAX_START_TIME_S:
            irregularity = irregularity or "the picture starts late"
        if np.abs(np.array(times) * float(rate) - np.arange(len(times))).max() > 0.25:
            irregularity = irregularity or "variable frame rate"
        keyframes = [index for index, (_, is_keyframe, _) in enumerate(frames) if is_keyframe]
        sorted_pts = [pts for pts, _, _ in frames]
        end_time = convert_pts_to_seconds(container, stream, sorted_pts[-1] + frames[-1][2])
        return VideoStreamInfo(
            stream.width, stream.height, float(rate), sorted_pts, times, keyframes, unreferenced, irregularity, end_time
        )


def _inspect_h264_packet_for_irregularity(
    packet: "av.Packet[VideoStream]", extradata: bytes
) -> tuple[str | None, bool]:
    """Return the irregularity of the H.264 `packet`, if any, and whether it is a reference frame.

    The NAL unit lengths reveal corrupt framing even in frames that are never decoded.
    """
    if packet.is_discard:
        return "an edit list hides frames", True
    data, offset, opens_closed_gop, is_reference = memoryview(packet), 0, False, False
    while offset + 4 < len(data):
        size = int.from_bytes(data[offset : offset + 4])
        if size == 0:
            break
        nal_ref_idc, nal_type = divmod(data[offset + 4], 32)
        if nal_type == _SEQUENCE_PARAMETER_SET and bytes(data[offset + 4 : offset + 4 + size]) not in extradata:
            return "the picture format changes", True
        opens_closed_gop |= nal_type == _IDR_SLICE
        is_reference |= nal_ref_idc > 0  # parameter sets count too
        offset += 4 + size
    if offset != len(data) or packet.is_corrupt:
        return "damaged packets", True
    return "open GOP" if packet.is_keyframe and not opens_closed_gop else None, is_reference
