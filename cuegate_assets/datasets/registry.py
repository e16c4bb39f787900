"""The registry of datasets. A new one needs a sibling package, and entries in `Settings` and `build_stage_graph`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import model_validator

from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.datasets.multihop.settings import MultihopSettings
from cuegate_assets.datasets.streaming.settings import StreamingSettings

if TYPE_CHECKING:
    from cuegate_assets.pipeline.graph import StageGraph
    from cuegate_assets.pipeline.stage import Stage

_PACKAGE_DIRECTORY = Path(__file__).parent


class Settings(DatasetIndependentSettings):
    """The whole settings file."""

    built_in_prompts: ClassVar[tuple[Path, ...]] = (
        _PACKAGE_DIRECTORY / "multihop" / "prompts",
        _PACKAGE_DIRECTORY / "streaming" / "prompts",
    )

    multihop: MultihopSettings | None = None
    streaming: StreamingSettings | None = None

    @model_validator(mode="after")
    def _validate_has_dataset(self) -> Self:
        if not self.dataset_sections:
            raise ValueError("add a multihop or a streaming section; `cuegate init` writes an example")
        return self


def build_stage_graph(
    settings: Settings, extra_stages: "Mapping[str, Sequence[Stage]] | None" = None, *, pilot_size: int | None = None
) -> "StageGraph":
    """Return the graph of each dataset that `settings` configures, followed by its `extra_stages`.

    With `pilot_size`, the graph samples that many videos per dataset, has its own output directory, and has no release.
    """
    # Imported here, so that invalid settings are reported without first loading polars and PyAV.
    from cuegate_assets.datasets.multihop.graph import CrossDatasetContaminationSettings, declare_multihop_dataset
    from cuegate_assets.datasets.streaming.graph import declare_streaming_dataset
    from cuegate_assets.pipeline.graph import StageGraph
    from cuegate_assets.pipeline.pilot import build_pilot_settings

    if pilot_size:
        settings = build_pilot_settings(settings)
    datasets, streaming = [], settings.streaming
    if settings.multihop:
        neighbour = CrossDatasetContaminationSettings(streaming.benchmarks, streaming.video_root) if streaming else None
        datasets.append(declare_multihop_dataset(settings, settings.multihop, neighbour, pilot_size))
    if streaming:
        datasets.append(declare_streaming_dataset(settings, streaming, pilot_size))
    return StageGraph(settings, datasets, extra_stages or {})
