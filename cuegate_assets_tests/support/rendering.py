"""Utilities that render test videos. A barcode across the top quarter of each frame encodes a number."""

import io
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

BARCODE_BITS = 16


def draw_barcode(number, background):
    """Return a copy of `background` with `number` as a barcode. Its complement below it reveals a flipped frame."""
    frame = background.copy()
    height, width = frame.shape[:2]
    cells = np.repeat([(number >> bit & 1) * 255 for bit in range(BARCODE_BITS)], width // BARCODE_BITS).astype(
        np.uint8
    )[:, None]
    frame[: height // 8], frame[height // 8 : height // 4] = cells, 255 - cells
    return frame


def read_barcode(frame):
    """Return the number encoded in `frame` (an array or image bytes), or None if it is rotated or corrupt."""
    image = Image.open(io.BytesIO(frame)) if isinstance(frame, bytes) else Image.fromarray(np.asarray(frame))
    grey = np.asarray(image.convert("L"))
    columns = ((np.arange(BARCODE_BITS) + 0.5) * grey.shape[1] / BARCODE_BITS).astype(int)
    cells, complement = (grey[grey.shape[0] * row // 16, columns] > 127 for row in (1, 3))
    return None if (cells == complement).any() else sum(int(cell) << bit for bit, cell in enumerate(cells))


def encode_video_file(
    path, numbered_frames, fps, codec="libx264", options=None, container_options=None, with_audio_s=0
):
    """Encode `numbered_frames`, pairs of (tick at `fps`, RGB array), to `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"preset": "veryfast", "crf": "20", "g": str(2 * fps), "bf": "3"} if options is None else options
    with av.open(str(path), "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, fps, options)
        scaler = VideoReformatter()
        audio = container.add_stream("aac", 8000, layout="mono") if with_audio_s else None
        for index, (number, pixels) in enumerate(numbered_frames):
            if index == 0:
                stream.height, stream.width = pixels.shape[:2]
                stream.pix_fmt, stream.thread_count = "yuv420p", 1
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = scaler.reformat(frame, format="yuv420p", threads=1)
            frame.pts, frame.time_base = number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * with_audio_s), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def render_panning_frame(seed, number, width=128, height=96):
    """Return frame `number` of a smooth pan over a random texture, in which no two seconds look alike."""
    texture = np.random.default_rng(seed).integers(0, 256, (6, 200, 3), np.uint8)
    left = number / 12 % 190
    return np.asarray(
        Image.fromarray(texture).resize((width, height), Image.Resampling.BICUBIC, (left, 0, left + 8, 6))
    )


def write_numbered_video(path, numbers, fps=30, seed=0, transform=lambda frame: frame, **encoder_options):
    """Write a video whose frames encode their own `numbers`, each displayed at number / `fps`. Return `path`."""
    return encode_video_file(
        path, ((n, transform(draw_barcode(n, render_panning_frame(seed, n)))) for n in numbers), fps, **encoder_options
    )
