"""Frame decoding by presentation time. A corrupt frame, or one that depends on it, is yielded as None."""

import bisect
import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from cuegate_assets.video import watchdog
from cuegate_assets.video.frame_conversion import DecodedFrame
from cuegate_assets.video.probe import (
    TIME_TOLERANCE_S,
    VideoStreamInfo,
    convert_pts_to_seconds,
    get_packet_pts,
    open_video,
    probe_video,
)

TimedFrame = tuple[float, DecodedFrame | None]
PacketIterator = Iterator["av.Packet[VideoStream]"]
# Skipping the deblocking filter saves time where only corruption or the coarse image matters.
_FAST_DECODE_OPTIONS = {"skip_loop_filter": "all"}
_MAX_B_FRAMES = 16
_MIN_SKIPPED_FRAMES = 64  # more than any decoder reads ahead
# AV_FIELD_TT and AV_FIELD_BB. They override a frame's flag, which defaults to "bottom first".
_FIELD_ORDERS = {2: "tff", 3: "bff"}


def decode_frames_at_times(path: Path, times: Iterable[float], *, fast_decode: bool = False) -> Iterator[TimedFrame]:
    """Yield each distinct value of `times`, ascending, with the frame displayed at that time. Read the file once.

    A time before the first frame gets that frame. With `fast_decode`, frames are fit only for detecting corruption.
    """
    stream_info, sorted_times = probe_video(path), sorted(set(times))
    if stream_info.irregularity:
        yield from _decode_frames_without_seeking(path, sorted_times, fast_decode)
        return
    times_by_index = {
        index: list(group) for index, group in itertools.groupby(sorted_times, stream_info.get_frame_index)
    }
    for index, decoded_frame in decode_frames_at_indices(path, times_by_index, fast_decode=fast_decode):
        for time in times_by_index[index]:
            yield time, decoded_frame


def decode_frames_at_indices(
    path: Path, indices: Iterable[int], *, fast_decode: bool = False
) -> Iterator[tuple[int, DecodedFrame | None]]:
    """Yield the frames at `indices` in order, decoding only their dependencies. The file must have no irregularity."""
    stream_info = probe_video(path)
    with open_video(path) as (container, stream):
        stream.codec_context.options = dict(_FAST_DECODE_OPTIONS) if fast_decode else {}
        for keyframe, gop_indices in itertools.groupby(sorted(set(indices)), stream_info.find_preceding_keyframe):
            index_by_pts = {stream_info.pts[index]: index for index in gop_indices}
            container.seek(stream_info.pts[keyframe], stream=stream)
            packets = _skip_packets_until_pts(container.demux(stream), stream_info.pts[keyframe])
            for frame in _decode_until_corruption(
                stream, _filter_required_packets(packets, stream_info, set(index_by_pts))
            ):
                if frame.pts in index_by_pts:
                    index = index_by_pts.pop(frame.pts)
                    yield index, _create_decoded_frame(stream, stream_info.times[index], frame)
            yield from ((index, None) for index in index_by_pts.values())


def _skip_packets_until_pts(packets: PacketIterator, pts: int) -> PacketIterator:
    return itertools.dropwhile(lambda packet: get_packet_pts(packet) != pts, packets)


def _filter_required_packets(
    packets: PacketIterator, stream_info: VideoStreamInfo, requested_pts: set[int]
) -> PacketIterator:
    """Yield the packets of `requested_pts`, and those of the reference frames that they may depend on."""
    for packet in packets:
        if packet.pts in requested_pts or packet.pts not in stream_info.non_reference_pts:
            yield packet
        requested_pts.discard(packet.pts or 0)
        if not requested_pts:
            return


def _decode_until_corruption(stream: VideoStream, packets: PacketIterator) -> Iterator[av.VideoFrame]:
    for packet in itertools.chain(packets, [None]):  # None drains the decoder
        watchdog.reset_timeout()
        try:
            frames = stream.codec_context.decode(packet)
        except av.InvalidDataError:
            return
        for frame in frames:
            if frame.is_corrupt:
                return
            yield frame


def _create_decoded_frame(stream: VideoStream, time: float, frame: av.VideoFrame) -> DecodedFrame:
    pixel_aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
    return DecodedFrame(time, frame, pixel_aspect, _FIELD_ORDERS.get(stream.codec_context.field_order, "auto"))


def decode_reference_frames(path: Path) -> Iterator[TimedFrame]:
    """Yield the reference frames of any file with their times, without deblocking."""
    stream_info = probe_video(path)
    with open_video(path) as (container, stream):
        stream.codec_context.options = dict(_FAST_DECODE_OPTIONS)
        stream.codec_context.skip_frame = "NONREF"
        yield from _decode_in_display_order(
            container, stream, stream_info, _skip_packets_until_keyframe(container.demux(stream))
        )


def _decode_frames_without_seeking(path: Path, sorted_times: list[float], fast_decode: bool) -> Iterator[TimedFrame]:
    """Implement `decode_frames_at_times` with the decoded frames' timestamps, for a file whose index is unreliable."""
    stream_info = probe_video(path)
    with open_video(path) as (container, stream):
        stream.codec_context.options = dict(_FAST_DECODE_OPTIONS) if fast_decode else {}
        packets = container.demux(stream)
        for time_group in _split_times_at_gaps(stream_info, sorted_times):
            # Packets are skipped, not sought: seeking overshoots in containers without an index.
            start_index = _find_start_keyframe(stream_info, time_group[0])
            remaining_packets = (
                _skip_packets_until_pts(packets, stream_info.pts[start_index])
                if start_index
                else _skip_packets_until_keyframe(packets)
            )
            yield from _select_frames_at_times(
                time_group, _decode_in_display_order(container, stream, stream_info, remaining_packets)
            )
            stream.codec_context.flush_buffers()


def _skip_packets_until_keyframe(packets: PacketIterator) -> PacketIterator:
    """Skip the packets before the first keyframe. In a broadcast capture they are normal, not corruption."""
    return itertools.dropwhile(lambda packet: not packet.is_keyframe, packets)


def _find_start_keyframe(stream_info: VideoStreamInfo, time: float) -> int:
    """Return the index of the keyframe from which to decode `time`, or 0 for the start of the file.

    It is the second keyframe before `time`, since an open GOP references the previous GOP.
    """
    keyframe_count = bisect.bisect_right(stream_info.keyframes, stream_info.get_frame_index(time))
    return stream_info.keyframes[keyframe_count - 2] if keyframe_count >= 2 else 0


def _split_times_at_gaps(stream_info: VideoStreamInfo, sorted_times: list[float]) -> list[list[float]]:
    """Split `sorted_times` wherever more than `_MIN_SKIPPED_FRAMES` frames between two of them need no decoding."""
    time_groups: list[list[float]] = []
    for time in sorted_times:
        if (
            not time_groups
            or _find_start_keyframe(stream_info, time)
            > stream_info.get_frame_index(time_groups[-1][-1]) + _MIN_SKIPPED_FRAMES
        ):
            time_groups.append([])
        time_groups[-1].append(time)
    return time_groups


def _select_frames_at_times(sorted_times: list[float], timed_frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    """Yield each of `sorted_times` with the last of `timed_frames` that starts at or before it."""
    sentinel: TimedFrame = (math.inf, None)
    _, current_frame = next(timed_frames, sentinel)
    next_time, next_frame = next(timed_frames, sentinel)
    for time in sorted_times:
        while next_time <= time + TIME_TOLERANCE_S:
            current_frame = next_frame
            next_time, next_frame = next(timed_frames, sentinel)
        yield time, current_frame


def _decode_in_display_order(
    container: InputContainer, stream: VideoStream, stream_info: VideoStreamInfo, packets: PacketIterator
) -> Iterator[TimedFrame]:
    """Yield each frame with its time. Corruption lasts from the last valid frame to the next keyframe."""
    frames = _decode_packets(packets)
    if container.format.name == "avi":
        frames = _reassign_pts_in_display_order(frames)
    latest_time, is_corrupt = -math.inf, False
    for frame in frames:
        if frame is None:
            is_corrupt = True
            yield latest_time + 2 * TIME_TOLERANCE_S, None
            continue
        if frame.pts is None:  # MPEG program streams have a pts on only some frames
            latest_time += 1 / stream_info.fps
        else:  # keep timestamps monotonic
            latest_time = max(latest_time, convert_pts_to_seconds(container, stream, frame.pts))
        is_corrupt = frame.is_corrupt or (is_corrupt and not frame.key_frame)
        yield latest_time, None if is_corrupt else _create_decoded_frame(stream, latest_time, frame)


def _decode_packets(packets: PacketIterator) -> Iterator[av.VideoFrame | None]:
    for packet in packets:
        watchdog.reset_timeout()
        try:
            yield from packet.decode()
        except av.error.MemoryError:
            raise
        except av.FFmpegError:
            yield None


def _reassign_pts_in_display_order(frames: Iterator[av.VideoFrame | None]) -> Iterator[av.VideoFrame | None]:
    """Reassign the pts of `frames` in ascending order. AVI assigns pts in decoding order, not in display order."""
    buffered_frames: deque[av.VideoFrame | None] = deque()
    pts_heap: list[int] = []

    def pop_buffered_frame() -> av.VideoFrame | None:
        frame = buffered_frames.popleft()
        if frame is not None and frame.pts is not None:
            frame.pts = heapq.heappop(pts_heap)
        return frame

    for frame in frames:
        buffered_frames.append(frame)
        if frame is not None and frame.pts is not None:
            heapq.heappush(pts_heap, frame.pts)
        if len(buffered_frames) > _MAX_B_FRAMES + 1:
            yield pop_buffered_frame()
    while buffered_frames:
        yield pop_buffered_frame()
