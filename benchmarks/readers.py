"""CPU time of `cuegate run base_pool known_issues` on ANNOTATIONS, beside a BASELINE checkout or git revision.

ANNOTATIONS must be in a layout that both versions read. Each video that it names is replaced by a small file with
distinct content, since these stages hash the videos and do not decode them. Every run starts with an empty output.
"""

import io
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import click
import polars as pl
import yaml

from benchmarks.resource_usage import ResourceUsage, measure_command
from cuegate_assets.readers.fields import RecordFieldNameMapping
from cuegate_assets.readers.paths import VideoPathResolver
from cuegate_assets.readers.records import read_video_paths

_REPOSITORY = Path(__file__).resolve().parents[1]


def _get_checkout(baseline: str, temp_directory: Path) -> Path:
    """Return `baseline` if it is a directory, or else a directory with the files of that git revision."""
    if Path(baseline).is_dir():
        return Path(baseline).resolve()
    archive = subprocess.run(["git", "-C", _REPOSITORY, "archive", baseline], stdout=subprocess.PIPE, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(temp_directory / "baseline", filter="data")
    return temp_directory / "baseline"


def _write_placeholder_videos(annotations: Path, video_root: Path) -> None:
    paths = VideoPathResolver(video_root, {})
    for name in filter(None, map(paths.get_relative_path, read_video_paths(annotations, RecordFieldNameMapping()))):
        (video_root / name).parent.mkdir(parents=True, exist_ok=True)
        (video_root / name).write_text(name)


def _measure_run(checkout: Path, annotations: Path, video_root: Path) -> tuple[ResourceUsage, int]:
    """Return the cost of one run of the code in `checkout`, and the row count of its `base_pool`."""
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "cuegate.yaml")
        streaming = {"video_root": str(video_root), "annotations": [str(annotations)]}
        config.write_text(yaml.safe_dump({"output": f"{directory}/out", "streaming": streaming}))
        python = ["env", f"PYTHONPATH={checkout}", sys.executable, "-P"]
        cost = measure_command(
            [*python, "-m", "cuegate_assets", "run", "base_pool", "known_issues", "--config", str(config)]
        )
        return cost, pl.read_parquet(f"{directory}/out/tables/base_pool.parquet").height


@click.command(help=__doc__)
@click.argument("annotations", type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path))
@click.argument("baseline")
@click.option("--repeats", default=3, show_default=True, help="Runs of each version, which alternate.")
def main(annotations: Path, baseline: str, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        video_root = Path(directory, "videos").resolve()
        _write_placeholder_videos(annotations, video_root)
        checkouts = {"current": _REPOSITORY, "baseline": _get_checkout(baseline, Path(directory))}
        cpu_times: dict[str, list[float]] = {name: [] for name in checkouts}
        for _ in range(repeats):
            for name, checkout in checkouts.items():
                cost, row_count = _measure_run(checkout, annotations, video_root)
                cpu_times[name].append(cost.cpu_s)
                print(f"{name}: {cost}, {row_count:,} rows in base_pool", flush=True)
    current_s, baseline_s = map(statistics.median, cpu_times.values())
    print(f"Median CPU time: {current_s:.1f} s, baseline {baseline_s:.1f} s, ratio {current_s / baseline_s:.2f}")


if __name__ == "__main__":
    main()
