"""Compare loading a rendered clip with loading its source, and rendering with a qwen-vl-utils baseline.

Pass VIDEOS to use your own. Each is looped and re-encoded as 10 s of 720p and as 3 minutes of 1080p.
"""

import io
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import click
import numpy as np
import torch
from PIL import Image
from qwen_vl_utils import vision_process

from benchmarks.input_videos import prepare_input_video, write_looped_video
from benchmarks.resource_usage import measure_command
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.settings import WindowFramePolicy
from cuegate_assets.video.clips import build_training_clip, create_unedited_clip
from cuegate_assets.video.encode import encode_mp4, render_clip_files
from cuegate_assets.video.frames import Clip, sample_jpeg_frames

_ROUNDS = 3
_RENDER_SCRIPT = """
import sys, pathlib, tempfile
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.video import clips, encode, probe
path = pathlib.Path(sys.argv[1])
starts = range(0, int(probe.read_duration(path)) - 30, 60)
windows = [clips.create_unedited_clip(path.name, start, start + 30) for start in starts]
policy = FramePolicy(fps=2, max_pixels=200_704)
training_clips = [clips.build_training_clip(path.parent, "", window, policy) for window in windows]
output_paths = [pathlib.Path(tempfile.mkdtemp()) / "clip.mp4"] * len(windows)
encode.render_clip_files(training_clips, [30] * len(windows), output_paths)
"""


def _measure_cpu_seconds(function: Callable[[], object], rounds: int = _ROUNDS) -> float:
    """Return the median CPU seconds of `rounds` calls of `function`."""
    durations = []
    for _ in range(rounds):
        start_time = time.process_time()
        function()
        durations.append(time.process_time() - start_time)
    return float(np.median(durations))


def _load_frames(entry: dict[str, object], reader: str) -> np.ndarray:
    vision_process.get_video_reader_backend = lambda: reader
    return vision_process.fetch_video(entry, image_patch_size=16).permute(0, 2, 3, 1).byte().numpy()


def _compare_clip_with_source(clip: Clip, duration_s: float, output_path: Path, rounds: int) -> None:
    """Render `clip` to `output_path`, and print the speedups and the pixel error for each reader backend."""
    render_s = _measure_cpu_seconds(lambda: render_clip_files([clip], [duration_s], [output_path]), rounds)
    with av.open(str(output_path)) as container:
        stream = container.streams.video[0]
        frame_options = {"nframes": stream.frames, "resized_width": stream.width, "resized_height": stream.height}
    expected_frames = np.array(
        [np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in sample_jpeg_frames(clip).jpegs], np.int16
    )
    byte_count = output_path.stat().st_size
    print(
        f"{clip.path.name}: {frame_options}, {byte_count / 1e3:,.0f} kB, "
        f"{byte_count / expected_frames[..., 0].size:.3f} bytes a pixel"
    )
    source, rendered = (
        {"video": str(path), "video_start": 0, "video_end": duration_s, **frame_options}
        for path in (clip.path, output_path)
    )
    for reader in ("decord", "torchcodec"):
        source_load_s = _measure_cpu_seconds(lambda reader=reader: _load_frames(source, reader), rounds)
        clip_load_s = _measure_cpu_seconds(lambda reader=reader: _load_frames(rendered, reader), 3 * _ROUNDS)
        frames = _load_frames(rendered, reader)
        baseline_s = source_load_s + _measure_cpu_seconds(lambda frames=frames: encode_mp4(list(frames), duration_s))
        print(
            f"  {reader}: the clip loads {source_load_s / clip_load_s:.1f}× faster "
            f"({clip_load_s:.3f} s against {source_load_s:.2f} s); "
            f"rendering is {baseline_s / render_s:.1f}× faster ({render_s:.2f} s); "
            f"mean error {np.abs(frames - expected_frames).mean():.2f}"
        )


@click.command(help=__doc__)
@click.argument("videos", nargs=-1, type=Path)
def main(videos: tuple[Path, ...]) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory:
        for video in videos or ["real"]:
            short_path, long_path = (
                prepare_input_video(video, 720, 10),
                write_looped_video(prepare_input_video(video, 1080, 20), 9),
            )
            for path, duration_s, policy, rounds in (
                (short_path, 10, WindowFramePolicy(), _ROUNDS),
                (long_path, 180, FramePolicy(), 1),
            ):
                clip = build_training_clip(path.parent, "", create_unedited_clip(path.name, 0, duration_s), policy)
                _compare_clip_with_source(clip, duration_s, Path(directory) / "clip.mp4", rounds)
    for repeat_count in (12, 120):
        usage = measure_command(
            [sys.executable, "-c", _RENDER_SCRIPT, str(write_looped_video(short_path, repeat_count))]
        )
        print(f"rendering a 30 s window of each minute, from {repeat_count / 6:g} minutes of 720p: {usage}")


if __name__ == "__main__":
    main()
