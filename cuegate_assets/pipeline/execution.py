"""Execution of one stage, which is skipped if its table is up to date."""

import gc
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.common.output_directory import DisplacedUserFileBackup
from cuegate_assets.config.models import RoleName
from cuegate_assets.models.model_role import RoleModelClient
from cuegate_assets.models.request_stats import RoleRequestUsage
from cuegate_assets.models.runtime import PipelineRunResources
from cuegate_assets.pipeline.estimate_basis import build_usage_estimate_baseline
from cuegate_assets.pipeline.execution_order import get_models_for_remaining_stages
from cuegate_assets.pipeline.freshness import FreshnessChecker, format_stale_stage_reasons
from cuegate_assets.pipeline.gates import enforce_release_gates
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.provenance import ReleaseProvenance
from cuegate_assets.pipeline.stage import Stage
from cuegate_assets.pipeline.stage_directories import open_staging_directory
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.video.decoder_pool import DecoderPool


def execute_stage_if_stale(
    stage: Stage, freshness: FreshnessChecker, runtime: PipelineRunResources, run_id: str
) -> bool:
    """Build and store the stage's table unless it is up to date, and return whether it was built."""
    runtime.loaded_models.unload_model_unless_listed(get_models_for_remaining_stages(stage, freshness.graph))
    _validate_inputs_up_to_date(stage, freshness, run_id)
    if stage.prepare:
        stage.prepare(freshness.graph.store)
    freshness.invalidate_source_versions([*stage.sources, *stage.state_files])
    if not freshness.get_stale_reason(stage):
        return False
    pa.default_memory_pool().release_unused()  # the previous stage's memory, which polars and Python cannot reuse
    try:
        with _reduce_gc_frequency():
            _run_stage_and_store_table(stage, freshness, runtime, run_id)
    except BaseException:
        runtime.decoders.close()  # cancels the jobs that the stage left in the queue
        raise
    return True


def _run_stage_and_store_table(
    stage: Stage, freshness: FreshnessChecker, runtime: PipelineRunResources, run_id: str
) -> None:
    """Call the stage's function and store its batches. Nothing is stored if it raises."""
    graph, start_time, decode_error_count = freshness.graph, time.monotonic(), runtime.decoders.transient_error_count
    roles, inputs = graph.get_stage_model_roles(stage), freshness.get_input_versions(stage)
    provenance = enforce_release_gates(stage, freshness) if stage.is_release else None
    for role in roles.values():
        role.begin_step(runtime)
    with ExitStack() as directory_stack:
        result = stage.function(**_build_stage_arguments(stage, graph, runtime.decoders, provenance, directory_stack))
        with graph.store.write_uncommitted_table(
            stage.table, [result] if isinstance(result, Outcome) else result
        ) as pending:
            usage = {name: role.validate_step_and_get_usage() for name, role in roles.items()}
            if stage.has_funnel and not pending.has_input_count:
                raise CueGateError(f"Stage {stage.name!r} returned rows_in=None. Set rows_in, or has_funnel=False.")
            has_transient_errors = runtime.decoders.transient_error_count > decode_error_count or any(
                role_usage.transient_failure_count for role_usage in usage.values()
            )
            has_stable_sources = all(source.compute_version() == inputs[source.name] for source in stage.sources)
            freshness.invalidate_source_versions(stage.state_files)
            if stage.is_release:
                _validate_release_sources_unchanged(stage, graph)
            basis = build_usage_estimate_baseline(stage, graph, runtime)
            directory_stack.close()  # replaces the stage's directory, before the metadata says that it is current
            pending.commit(
                code_version=graph.get_stage_version(stage),
                inputs=inputs | {source.name: freshness.get_source_version(source) for source in stage.state_files},
                settings=graph.get_publishable_stage_config(stage),
                run_id=run_id,
                settled=has_stable_sources and not has_transient_errors,
                basis=basis,
                seconds=round(time.monotonic() - start_time, 2),
                **_build_model_usage_metadata(usage, roles),
            )


def _build_model_usage_metadata(
    usage: Mapping[RoleName, RoleRequestUsage], roles: Mapping[RoleName, RoleModelClient]
) -> dict[str, Any]:
    """Return the fields of a table's metadata that describe its requests."""
    return {
        "usage": {
            f"{name}/{task}": counts
            for name, role_usage in usage.items()
            for task, counts in role_usage.by_task.items()
        },
        "failed_under": {
            name: roles[name].model.settings_hash
            for name, role_usage in usage.items()
            if role_usage.permanent_failure_count
        },
        "weights_versions": {
            name: role_usage.weights_version
            for name, role_usage in usage.items()
            if role_usage.weights_version is not None
        },
    }


def _validate_inputs_up_to_date(stage: Stage, freshness: FreshnessChecker, run_id: str) -> None:
    """Raise `CueGateError` if a table upstream of `stage` is stale.

    A table that the run `run_id` built is accepted, or one decoder crash would stop the whole run.
    """
    store = freshness.graph.store
    stale = {
        name: reason
        for name, reason in freshness.find_stale_stages(stage).items()
        if name != stage.name and not (store.is_table_intact(name) and store.read_metadata(name).run_id == run_id)
    }
    if stale:
        raise CueGateError(
            f"{stage.name} was not built, since its input is not up to date. {format_stale_stage_reasons(stale)}. "
            f"Launch the {freshness.graph.get_dataset_of_stage(stage).name} job, or `cuegate run {stage.name}`: "
            "either builds what is needed and no more."
        )


def _validate_release_sources_unchanged(release: Stage, graph: StageGraph) -> None:
    """Raise if a source with `gates_release` has changed since a stage upstream of `release` read it."""
    for stage in graph.get_ancestors(release):
        for source in stage.sources:
            if (
                source.gates_release
                and source.compute_version() != graph.store.read_metadata(stage.name).inputs[source.name]
            ):
                raise CueGateError(
                    f"{release.name} was not written, because {source.name} changed after {stage.name} was built. "
                    "Run again to apply the change; all replies are cached."
                )


def _build_stage_arguments(
    stage: Stage, graph: StageGraph, decoders: DecoderPool, provenance: ReleaseProvenance | None, exit_stack: ExitStack
) -> dict[str, Any]:
    """Return the keyword arguments of `stage.function`. Closing `exit_stack` commits the stage's directory."""
    store = graph.store
    _validate_table_overwrites_no_input(stage, graph)
    arguments: dict[str, Any] = {name: store.read(name) for name in stage.inputs}
    arguments |= {name: store.scan_table(name) for name in stage.scans}
    arguments |= stage.options
    arguments |= graph.get_stage_model_roles(stage).items()
    if stage.decodes:
        arguments["decoders"] = decoders
    if stage.drops_of:
        arguments["drops"] = store.read_drops(*stage.drops_of)
    if provenance:
        arguments["provenance"] = provenance
    if stage.output_directory and stage.writes_in_place:
        arguments["output_directory"] = stage.output_directory
    elif stage.output_directory:
        hashes = dict(store.read(stage.name, "path", "sha256").rows()) if store.is_table_intact(stage.name) else {}
        arguments["output_directory"] = exit_stack.enter_context(
            open_staging_directory(stage.output_directory, hashes, DisplacedUserFileBackup(store.output))
        )
    return arguments


def _validate_table_overwrites_no_input(stage: Stage, graph: StageGraph) -> None:
    """Raise `UsageError` if the first build of `stage` would replace an input file with its table."""
    table_path = graph.store.get_table_path(stage.name)
    if graph.store.was_table_ever_built(stage.name) or not table_path.exists():
        return
    input_paths = (path for dataset in graph.datasets for source in dataset.sources for path in source.paths)
    if any(path.resolve() == table_path.resolve() for path in input_paths):
        raise UsageError(f"{table_path} is both an input and the table of {stage.name}. Move it, or change `output`.")


@contextmanager
def _reduce_gc_frequency() -> Iterator[None]:
    """Raise the garbage collector's threshold within the block.

    Pending requests are many young objects and little garbage. Scanning them takes a third of the process's time.
    """
    previous_thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*previous_thresholds)
