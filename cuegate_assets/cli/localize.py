"""`cuegate localize`."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from cuegate_assets.cli.options import EXISTING_DIRECTORY

_POLICY_DEFAULT_HELP = "Default: the build's frame policy."
_FORCE_HELP = (
    "Allow fewer or smaller frames than the facts were confirmed in, "
    "or a --thinking setting that differs from that of another dataset in the output."
)


@click.command("localize")
@click.argument("release", type=EXISTING_DIRECTORY)
@click.option("--video-root", type=EXISTING_DIRECTORY, required=True, help="The directory of the source videos.")
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--format", type=click.Choice(["verl", "swift", "easyr1", "llamafactory"]), default="verl")
@click.option(
    "--table",
    type=click.Choice(["balanced", "current"]),
    default="balanced",
    help="The training table, if the release has both: balanced (default) for RL, current for distillation.",
)
@click.option(
    "--fps", type=click.FloatRange(0, min_open=True), help=f"Frames per second to train on. {_POLICY_DEFAULT_HELP}"
)
@click.option("--max-frames", type=click.IntRange(2), help=f"Maximum frames per video. {_POLICY_DEFAULT_HELP}")
@click.option("--max-pixels", type=click.IntRange(4096), help=f"Maximum pixels per frame. {_POLICY_DEFAULT_HELP}")
@click.option("--force", is_flag=True, help=_FORCE_HELP)
@click.option("--clips/--no-clips", default=True, help="Without clips, rows reference source videos where possible.")
@click.option("--thinking", is_flag=True, help="Train in thinking mode: a reply with no </think> scores 0.")
@click.option("--workers", type=click.IntRange(1), help="Videos to render in parallel. Default: one per CPU core.")
@click.option("--dask-scheduler", help="Render on this Dask cluster, which needs access to the videos and the output.")
def run_localize_command(
    release: Path, video_root: Path, output: Path, workers: int | None, dask_scheduler: str | None, **options: Any
) -> None:
    """Render a release's clips, and write a trainer's files for this machine."""
    from cuegate_assets.common.interruption import run_with_signal_handling

    decoding_options = {"workers": workers, "dask_scheduler": dask_scheduler}
    sys.exit(
        run_with_signal_handling(
            lambda: _render_trainer_files_and_print_summary(release, video_root, output, options, decoding_options)
        )
    )


def _render_trainer_files_and_print_summary(
    release: Path, video_root: Path, output: Path, options: dict[str, Any], decoding_options: dict[str, Any]
) -> int:
    """Localize `release`, print the row counts and the trainer's arguments, and return the exit status."""
    from contextlib import closing

    from pydantic import ValidationError

    from cuegate_assets.cli.printing import print_line, print_omitted_row_counts
    from cuegate_assets.common.errors import UsageError
    from cuegate_assets.config.training import TrainingSettings
    from cuegate_assets.config.video import VideoDecodingSettings
    from cuegate_assets.training.localize import export_release_for_trainer
    from cuegate_assets.video.decoder_pool import DecoderPool

    try:
        training = TrainingSettings(**options)
    except ValidationError as error:
        raise UsageError(error.errors()[0]["msg"].removeprefix("Value error, ") + ".") from None
    with closing(DecoderPool(VideoDecodingSettings(**decoding_options), output / ".cache")) as decoders:
        result = export_release_for_trainer(release, video_root, output, training, decoders)
    for path, row_count in result.row_counts.items():
        print_line(f"{path}: {row_count:,} rows" if row_count else f"{path} is not written, since no row is left")
        print_omitted_row_counts({path.name: result.omitted_counts[path]})
    print_line(
        f"\nThe arguments for {training.format}, also in {result.arguments_file}:\n{shlex.join(result.arguments)}"
    )
    return 0
