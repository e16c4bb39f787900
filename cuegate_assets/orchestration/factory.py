"""The definitions factory that the UI, the command line, the tests and host projects all use."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from cuegate_assets.datasets.registry import Settings, build_stage_graph
from cuegate_assets.orchestration.assets import build_observable_source_asset, build_stage_dagster_asset
from cuegate_assets.orchestration.automation import (
    build_asset_check_schedule,
    build_dataset_job,
    build_freshness_sensor,
    build_rebuild_sensor,
)
from cuegate_assets.orchestration.checks import build_asset_checks
from cuegate_assets.orchestration.namespace import DagsterNamespace
from cuegate_assets.orchestration.resources import (
    ModelResource,
    create_locking_table_io_manager,
    create_pipeline_runtime_resource,
    override_role_models_in_settings,
)
from cuegate_assets.pipeline.execution_order import compute_stage_execution_order
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import Stage


def build_definitions(
    settings: Settings,
    *,
    stages: Mapping[str, Sequence[Stage]] | None = None,
    resources: Mapping[str, ModelResource] | None = None,
    key_prefix: str | None = None,
) -> dg.Definitions:
    """Return the assets, checks, jobs and resources for `settings`, to use alone or to merge into a host project.

    `stages` adds custom stages, by dataset. `resources` overrides models, by role. `key_prefix` prefixes every name.
    """
    return build_dagster_definitions_from_graph(
        build_stage_graph(override_role_models_in_settings(settings, resources or {}), stages),
        DagsterNamespace(key_prefix),
    )


def build_dagster_definitions_from_graph(graph: StageGraph, namespace: DagsterNamespace) -> dg.Definitions:
    """Return the Dagster definitions of `graph`, with names from `namespace`."""
    warnings.filterwarnings("ignore", category=dg.BetaWarning)  # observable sources
    sources = {source.name: (source, dataset) for dataset in reversed(graph.datasets) for source in dataset.sources}
    assets: list[Any] = [
        build_observable_source_asset(source, dataset, namespace) for source, dataset in sources.values()
    ]
    assets += [
        build_stage_dagster_asset(stage, graph, namespace, order_index)
        for order_index, stage in enumerate(compute_stage_execution_order(graph))
    ]
    jobs = [build_dataset_job(dataset, graph, namespace) for dataset in graph.datasets]
    sensors = [build_rebuild_sensor(dataset, job, namespace) for dataset, job in zip(graph.datasets, jobs, strict=True)]
    roles = {role for stage in graph.stages.values() for role in stage.roles}
    resources: dict[str, Any] = {
        namespace.add_namespace_prefix(role): ModelResource.from_model_settings(graph.settings.get_model_settings(role))
        for role in roles
    }
    resources[namespace.add_namespace_prefix("runtime")] = create_pipeline_runtime_resource(
        graph.settings, namespace.add_namespace_prefix("tables")
    )
    return dg.Definitions(
        assets=assets,
        asset_checks=[step for stage in graph.stages.values() for step in build_asset_checks(stage, namespace)],
        jobs=jobs,
        schedules=[build_asset_check_schedule(graph, namespace)],
        sensors=[build_freshness_sensor(graph, namespace), *sensors],
        resources=resources | {namespace.add_namespace_prefix("tables"): create_locking_table_io_manager(graph)},
    )
