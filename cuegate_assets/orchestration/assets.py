"""Stages and sources as Dagster assets."""

from typing import Any

import dagster as dg

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.progress import console, register_log_listener, track_progress
from cuegate_assets.orchestration.metadata import (
    build_asset_preview_metadata,
    build_dagster_column_schema,
    build_row_count_and_usage_metadata,
)
from cuegate_assets.orchestration.namespace import DagsterNamespace
from cuegate_assets.orchestration.resources import (
    ModelResource,
    convert_errors_to_step_failure,
    override_role_models_in_settings,
)
from cuegate_assets.pipeline.execution import execute_stage_if_stale
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import DatasetDefinition, Source, Stage
from cuegate_assets.reports.unmatched_decisions import describe_unmatched_review_decisions


def get_run_freshness_checker(context: Any, namespace: DagsterNamespace) -> FreshnessChecker:
    """Return the freshness checker that all steps of the run of `context` share."""
    freshness: FreshnessChecker = getattr(context.resources, namespace.add_namespace_prefix("tables")).freshness
    return freshness


def build_observable_source_asset(
    source: Source, dataset: DatasetDefinition, namespace: DagsterNamespace
) -> dg.SourceAsset:
    def observe_source_version(context: dg.OpExecutionContext) -> dg.DataVersion:
        with convert_errors_to_step_failure():
            return dg.DataVersion(get_run_freshness_checker(context, namespace).get_source_version(source))

    return dg.observable_source_asset(
        key=namespace.get_asset_key(source.name),
        description=source.description,
        group_name=namespace.add_namespace_prefix(dataset.name),
        required_resource_keys={namespace.add_namespace_prefix("tables")},
    )(observe_source_version)


def build_stage_dagster_asset(
    stage: Stage, graph: StageGraph, namespace: DagsterNamespace, order_index: int
) -> dg.AssetsDefinition:
    """Return the asset of `stage`. Among the steps that are ready, Dagster runs the lowest `order_index` first."""
    dataset, models = graph.get_dataset_of_stage(stage), _build_stage_model_resources(stage, graph)
    description, kinds = stage.table.description, _get_dagster_kind_labels(models)
    if stage.name == dataset.training_table:
        kinds.add("train_on_this")
    if stage.is_release or stage.name == dataset.training_table:
        description = f"{dataset.description} {description}"

    @dg.asset(
        key=namespace.get_asset_key(stage.name),
        description=description,
        group_name=namespace.add_namespace_prefix(dataset.name),
        deps=[
            namespace.get_asset_key(name)
            for name in (*stage.upstream_stage_names, *(source.name for source in stage.sources))
        ],
        required_resource_keys={namespace.add_namespace_prefix(name) for name in ("tables", "runtime", *stage.roles)},
        io_manager_key=namespace.add_namespace_prefix("tables"),
        code_version=graph.get_stage_version(stage),
        metadata={"dagster/column_schema": build_dagster_column_schema(stage.table)},
        kinds=kinds,
        op_tags={"dagster/priority": str(-1 - order_index)},
        tags={f"cuegate/{role}": model.backend for role, model in models.items()},
    )
    def materialize_table(context: dg.AssetExecutionContext) -> Any:
        freshness, runtime = (
            get_run_freshness_checker(context, namespace),
            getattr(context.resources, namespace.add_namespace_prefix("runtime")),
        )
        with (
            convert_errors_to_step_failure(),
            register_log_listener(context.log.info),
            track_progress(f"Building {stage.name}"),
        ):
            runtime.base_urls = _get_run_config_base_url_overrides(context, stage, graph, namespace)
            was_built = execute_stage_if_stale(stage, freshness, runtime, context.run.run_id)
            if stage.is_release and (warning := describe_unmatched_review_decisions(graph, [dataset])):
                context.log.warning(warning)
        table_metadata = graph.store.read_metadata(stage.name)
        duration_text = f"{table_metadata.seconds:.1f} s" if was_built else "unchanged"
        console.print(f"{stage.name:<19}{table_metadata.rows:>9,} rows  {duration_text}")
        metadata = build_row_count_and_usage_metadata(stage, graph, was_built)
        try:
            metadata |= build_asset_preview_metadata(stage, freshness, runtime.decoders)
        except Exception:  # the table is already stored, and a failed step must have stored nothing
            context.log.exception(f"{stage.name} was built, but rendering its plots and samples failed.")
        yield dg.Output(None, data_version=dg.DataVersion(table_metadata.data_version), metadata=metadata)

    return materialize_table


def _build_stage_model_resources(stage: Stage, graph: StageGraph) -> dict[str, ModelResource]:
    """Return the model resource of each role that `stage` sends requests to under the graph's settings."""
    return {
        task.role: ModelResource.from_model_settings(graph.settings.get_model_settings(task.role))
        for task in stage.tasks
        if task.is_enabled
    }


def _get_dagster_kind_labels(models: dict[str, ModelResource]) -> set[str]:
    """Return an asset's kind labels for the lineage view: the roles in `models`, and whether they use local GPUs."""
    if not models:
        return {"parquet"}
    uses_local_gpus = any(model.backend == "vllm" for model in models.values())
    return {*models, "gpu" if uses_local_gpus else "model"}


def _get_run_config_base_url_overrides(
    context: dg.AssetExecutionContext, stage: Stage, graph: StageGraph, namespace: DagsterNamespace
) -> dict[str, list[str]]:
    """Return the `base_url` of each role's resource. Raise if the run config changes another field of one."""
    base_urls: dict[str, list[str]] = {}
    for role in stage.roles:
        resource: ModelResource = getattr(context.resources, namespace.add_namespace_prefix(role))
        configured_fields = ModelResource.from_model_settings(
            graph.settings.get_model_settings(role)
        ).get_field_values()
        if changed_fields := [
            name for name, value in resource.get_field_values().items() if value != configured_fields[name]
        ]:
            if changed_fields != ["base_url"]:
                raise UsageError(
                    f"The run config changes {', '.join(changed_fields)} of role {role!r}, "
                    "but only base_url may differ from the settings. "
                    f"Change models.{role} in the settings file instead, and press Reload definitions."
                )
            base_urls[role] = override_role_models_in_settings(graph.settings, {role: resource}).models[role].base_url
    return base_urls
