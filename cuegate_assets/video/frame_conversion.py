"""Converting a decoded frame to display pixels: rotation, pixel aspect ratio, deinterlacing and tone mapping."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import Type as SideDataType
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from cuegate_assets.video.hdr import HLG, PQ, apply_tone_mapping

Pixels = NDArray[np.uint8]
PATCH_GRID_PIXELS = 32  # the vision models' patch grid, in pixels
_IDENTITY_MATRIX = [1, 0, 0, 1]
_PIXEL_ASPECT_TOLERANCE = 0.01  # scaling to an even width leaves ratios such as 1280:1281


class DecodedFrame(NamedTuple):
    time: float  # presentation time in seconds
    frame: av.VideoFrame
    pixel_aspect: float  # pixel aspect ratio, width / height
    field_order: str = "auto"  # "tff" or "bff" if the stream declares it; else the frame's own flag applies

    @property
    def is_anamorphic(self) -> bool:
        return abs(self.pixel_aspect - 1) > _PIXEL_ASPECT_TOLERANCE

    @property
    def is_interlaced(self) -> bool:
        return self.frame.interlaced_frame

    @property
    def is_hdr(self) -> bool:
        return self.frame.color_trc in (PQ, HLG)

    @property
    def is_stored_upright(self) -> bool:
        return [np.sign(entry) for entry in _get_display_matrix(self.frame)] == _IDENTITY_MATRIX

    @property
    def display_size(self) -> tuple[int, int]:
        """The width and height after applying the pixel aspect ratio and the rotation."""
        width, height = round(self.frame.width * self.pixel_aspect), self.frame.height
        a, b, _, _ = _get_display_matrix(self.frame)
        return (height, width) if abs(b) > abs(a) else (width, height)

    def compute_model_input_size(self, max_pixels: int) -> tuple[int, int]:
        """Return the width and height of this frame as a model input of at most `max_pixels`."""
        return fit_to_patch_grid(*self.display_size, max_pixels)


def fit_to_patch_grid(width: int, height: int, max_pixels: int) -> tuple[int, int]:
    """Return the size on the patch grid with the nearest aspect ratio, within `max_pixels` and without upscaling."""
    scale = min(1.0, math.sqrt(max_pixels / (width * height)))
    round_to_grid = round if scale == 1 else math.floor
    return max(1, round_to_grid(width * scale / PATCH_GRID_PIXELS)) * PATCH_GRID_PIXELS, max(
        1, round_to_grid(height * scale / PATCH_GRID_PIXELS)
    ) * PATCH_GRID_PIXELS


class FrameScaler:
    """Converts frames to upright pixel arrays. It reuses FFmpeg's scaler, whose setup costs more than a conversion."""

    def __init__(self, pixel_format: str = "rgb24", interpolation: str = "AREA") -> None:
        self._scaler = VideoReformatter()
        self._format, self._interpolation = pixel_format, interpolation

    def scale_frame(self, frame: av.VideoFrame, width: int, height: int) -> Pixels:
        """Return `frame` upright at `width` × `height`, without tone mapping."""
        return self._scale_and_orient(frame, width, height, self._format)

    def scale_tone_map_and_deinterlace(self, decoded_frame: DecodedFrame, width: int, height: int) -> Pixels:
        """Like `scale_frame`, but tone-map an HDR frame, and use only the first field of an interlaced one."""
        frame = _extract_first_field(decoded_frame) if decoded_frame.is_interlaced else decoded_frame.frame
        if decoded_frame.is_hdr:
            return apply_tone_mapping(
                self._scale_and_orient(frame, width, height, "rgb48le"), decoded_frame.frame.color_trc
            )
        return self.scale_frame(frame, width, height)

    def _scale_and_orient(self, frame: av.VideoFrame, width: int, height: int, pixel_format: str) -> NDArray[Any]:
        a, b, c, d = _get_display_matrix(frame)
        if is_transposed := abs(b) > abs(a):
            width, height = height, width
        scaled = self._scaler.reformat(frame, width, height, pixel_format, interpolation=self._interpolation, threads=1)
        pixels = scaled.to_ndarray()
        x_direction, y_direction = (c, b) if is_transposed else (a, d)
        return (pixels.swapaxes(0, 1) if is_transposed else pixels)[
            :: -1 if y_direction < 0 else 1, :: -1 if x_direction < 0 else 1
        ]


def _extract_first_field(decoded_frame: DecodedFrame) -> av.VideoFrame:
    """Return the field captured at `decoded_frame.time`, at half the height. The second is half a frame later."""
    frame, graph = decoded_frame.frame, av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)),
        graph.add("crop", "iw:ih-mod(ih,2):0:0"),  # separatefields requires an even height
        graph.add("setfield", decoded_frame.field_order),
        graph.add("separatefields"),
        graph.add("buffersink"),
    ).configure()
    graph.vpush(frame)
    return graph.vpull()


def _get_display_matrix(frame: av.VideoFrame) -> list[int]:
    """Return the 2×2 rotation and mirroring matrix of `frame`. The angle alone reports a mirror as 180°."""
    matrix = frame.side_data.get(SideDataType.DISPLAYMATRIX)
    return _IDENTITY_MATRIX if matrix is None else np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].tolist()
