"""`localize` as the last stage of a dataset, for settings that have a `training` section."""

import shlex
from pathlib import Path

from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.config.training import TrainingSettings
from cuegate_assets.pipeline.stage import Stage
from cuegate_assets.pipeline.stage_directories import OutputFileHashRow, build_file_listing
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.tables.schema import Table
from cuegate_assets.training.localize import export_release_for_trainer
from cuegate_assets.video.decoder_pool import DecoderPool


def write_training_files(
    release: Path, video_root: Path, options: TrainingSettings, decoders: DecoderPool, output_directory: Path
) -> Outcome:
    """Localize `release` into `output_directory`, and return a table of the written files."""
    result = export_release_for_trainer(release, video_root, output_directory, options, decoders)
    omitted_counts = {path.name: dict(reasons) for path, reasons in result.omitted_counts.items() if reasons}
    return Outcome.made(
        build_file_listing(output_directory.resolve(), result.files),
        arguments=shlex.join(result.arguments),
        left_out=omitted_counts,
    )


def build_training_stages(
    dataset: str, release_directory: Path, video_root: Path, settings: DatasetIndependentSettings
) -> list[Stage]:
    """Return the training stage of `dataset` in a list, which is empty if `settings` has no `training` section."""
    if not settings.training:
        return []
    description = f"One row is one file of training/{dataset}: a clip, a table for the trainer, or its arguments."
    return [
        Stage(
            Table(f"{dataset}_training", OutputFileHashRow, description),
            write_training_files,
            options={"release": release_directory, "video_root": video_root, "options": settings.training},
            after=[f"{dataset}_release"],
            decodes=True,
            output_directory=settings.output / "training" / dataset,
            writes_in_place=True,
            has_funnel=False,
        )
    ]
