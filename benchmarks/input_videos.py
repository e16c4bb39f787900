"""Input videos for the speed benchmarks: upscaled demo footage and synthetic clips, cached under data/."""

import itertools
from pathlib import Path

import av

from cuegate_assets.settings import DEMO_CONFIG
from cuegate_assets_tests.support.rendering import encode_video_file, render_panning_frame

FPS = 25
_CACHE_DIRECTORY = Path("data/bench")
_DEMO_VIDEOS = [
    DEMO_CONFIG.parent / f"videos/{name}.mp4" for name in ("stories/eight_scenes", "clips/cockatoo", "clips/rabbit")
]
_X264_OPTIONS = {"preset": "veryfast", "crf": "21", "bf": "3", "g": "125", "threads": "auto"}


def _cycle_scaled_frames(sources: list[Path], width: int, height: int):
    for source in itertools.cycle(sources):
        with av.open(str(source)) as container:
            yield from (
                frame.to_ndarray(width=width, height=height, format="rgb24") for frame in container.decode(video=0)
            )


def prepare_input_video(kind: str | Path, height: int, duration_s: int) -> Path:
    """Return the path of a cached video of `height` and `duration_s`, encoding it if it is missing.

    `kind` is "real" for the demo's footage, "rendered" for synthetic frames, or the path of a source video.
    """
    path, width = _CACHE_DIRECTORY / f"{Path(kind).stem}_{height}p_{duration_s}s.mp4", height * 16 // 9
    if not path.exists():
        if kind == "rendered":
            frames = (render_panning_frame(n // 170, n, width, height) for n in itertools.count())
        else:
            frames = _cycle_scaled_frames(_DEMO_VIDEOS if kind == "real" else [Path(kind)], width, height)
        numbered_frames = zip(range(duration_s * FPS), frames, strict=False)
        encode_video_file(path.with_stem("draft"), numbered_frames, FPS, options=_X264_OPTIONS).rename(path)
    return path.resolve()


def write_looped_video(path: Path, repeat_count: int) -> Path:
    """Write the video at `path` `repeat_count` times in a row without re-encoding, and return the new path."""
    output_path = _CACHE_DIRECTORY / f"{path.stem}_times_{repeat_count}.mp4"
    with av.open(str(path)) as source, av.open(str(output_path), "w") as target:
        source_stream = source.streams.video[0]
        stream = target.add_stream_from_template(source_stream)
        for iteration in range(repeat_count):
            source.seek(0)
            for packet in filter(lambda packet: packet.size, source.demux(source_stream)):
                packet.pts += iteration * source_stream.duration
                packet.dts += iteration * source_stream.duration
                packet.stream = stream
                target.mux(packet)
    return output_path


def write_distinct_copy(content: bytes, path: Path, index: int) -> Path:
    """Write the MP4 `content` to `path` with a hash unique to `index`, so that no cached result is shared.

    The index goes in a trailing `free` box, which players skip.
    """
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content + b"\0\0\0\x10free" + index.to_bytes(8))
    return path
