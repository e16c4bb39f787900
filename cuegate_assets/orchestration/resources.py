"""The Dagster resources: the tables, the runtime, and a model for each role.

Dagster initializes all resources when a run starts, so none of them loads a model.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar

import dagster as dg
import polars as pl
from pydantic import Field, ValidationError

from cuegate_assets.common.errors import CueGateError, UsageError, translate_io_errors
from cuegate_assets.common.validation_errors import describe_validation_error
from cuegate_assets.config.models import ROLES, ModelSettings
from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.models.runtime import PipelineRunResources
from cuegate_assets.orchestration.liveness import hold_run_liveness_lock
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.graph import StageGraph

SettingsT = TypeVar("SettingsT", bound=DatasetIndependentSettings)


@contextmanager
def convert_errors_to_step_failure() -> Iterator[None]:
    """Convert a `CueGateError` to a `dg.Failure` with its `exit_status`, so that the step fails without a traceback."""
    try:
        with translate_io_errors():
            yield
    except CueGateError as error:
        raise dg.Failure(str(error), {"exit_status": error.exit_status}) from None


class ModelResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The model that serves one role. Its other settings, such as `sampling`, come from the settings file."""

    model: str = Field(description="The model's name on the server or the Hugging Face Hub, or a checkpoint directory.")
    backend: str = Field(default="endpoint", description="endpoint, vllm (on this machine's GPUs) or embedded.")
    base_url: list[str] = Field(default=[], description="For an endpoint: the URL of each replica.")
    gpus: list[int] | None = Field(default=None, description="For vllm: the GPUs to use. Default: all.")

    @classmethod
    def from_model_settings(cls, settings: ModelSettings | None) -> Self:
        """Return the resource for a role's `settings`, or a placeholder if they are None."""
        if settings is None:
            return cls(model="No model is set.")
        return cls(**settings.model_dump(include=set(cls.model_fields)))

    def get_field_values(self) -> dict[str, Any]:
        """Return the field values by name. The names are those of `ModelSettings`."""
        return {name: getattr(self, name) for name in type(self).model_fields}


def override_role_models_in_settings(settings: SettingsT, resources: Mapping[str, ModelResource]) -> SettingsT:
    """Return `settings` with the models of the roles in `resources` replaced.

    Stage versions, cache keys and dataset cards derive from the settings, so they all reflect the override.
    """
    models = dict(settings.models)
    for name, resource in resources.items():
        if name not in ROLES:
            raise UsageError(f"resources: invalid role {name!r}; expected one of {', '.join(ROLES)}.")
        configured_model = settings.get_model_settings(name)
        try:
            models[name] = ModelSettings(
                **(configured_model.model_dump() if configured_model else {}) | resource.get_field_values()
            )
        except ValidationError as error:
            raise UsageError(f"resources[{name!r}].{describe_validation_error(error.errors()[0])}") from None
    return settings.model_copy(update={"models": models})


class TableIOManager(dg.IOManager):
    """One run's access to an output directory. It loads tables as polars frames for downstream assets."""

    def __init__(self, graph: StageGraph) -> None:
        self.freshness = FreshnessChecker(graph)

    def handle_output(self, context: dg.OutputContext, obj: None) -> None:
        """Do nothing, since each stage stores its own table."""

    def load_input(self, context: dg.InputContext) -> pl.DataFrame:
        with convert_errors_to_step_failure():
            return self.freshness.graph.store.read(context.asset_key.path[-1])


def create_locking_table_io_manager(graph: StageGraph) -> dg.IOManagerDefinition:
    """Return the IO manager definition, which locks the output directory for the duration of a run."""
    output_directory = graph.settings.output

    def open_io_manager_with_output_lock(context: dg.InitResourceContext) -> Any:
        with ExitStack() as exit_stack:
            with convert_errors_to_step_failure():
                exit_stack.enter_context(
                    hold_run_liveness_lock(context.run.run_id if context.run else "no-run", output_directory)
                )
                exit_stack.enter_context(graph.store.acquire_lock())
            yield TableIOManager(graph)

    return dg.IOManagerDefinition(
        open_io_manager_with_output_lock, description=f"The tables in {output_directory}, locked by one run at a time."
    )


def create_pipeline_runtime_resource(settings: DatasetIndependentSettings, tables_key: str) -> dg.ResourceDefinition:
    """Return the resource that owns a run's `PipelineRunResources`.

    It depends on `tables_key`, so it closes under that lock.
    """

    def open_pipeline_runtime(_: dg.InitResourceContext) -> Iterator[PipelineRunResources]:
        with PipelineRunResources(settings) as runtime:
            yield runtime

    description = "The decoder pool, the reply cache, and the loaded model or vLLM server."
    return dg.ResourceDefinition(open_pipeline_runtime, description=description, required_resource_keys={tables_key})
