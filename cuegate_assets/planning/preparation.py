"""The steps before a run's first stage: readiness checks, and clearing cached failures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.config.models import RoleName
from cuegate_assets.models.backends.endpoint import ServerUnavailableError
from cuegate_assets.models.model_role import RoleModelClient
from cuegate_assets.models.readiness import validate_role_model_ready
from cuegate_assets.models.runtime import PipelineRunResources
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import Stage
from cuegate_assets.planning.plan import (
    StageFreshnessAndCostEstimate,
    group_request_forms_by_role,
    list_required_model_roles,
)


@dataclass(frozen=True)
class ModelRoleReadiness:
    """The result of one role's readiness check."""

    name: RoleName
    status: Literal["ready", "not ready", "not tried"]
    detail: str  # where the model runs, or why it cannot
    error: CueGateError | None = None


def check_model_roles_ready(
    graph: StageGraph, plans: Sequence[StageFreshnessAndCostEstimate]
) -> list[ModelRoleReadiness]:
    """Check each role that has requests in `plans`, so that a long build cannot fail late on an unusable model."""
    forms, states = group_request_forms_by_role(plans), []
    # By model, so that an unavailable server is waited for once, however many roles it has.
    server_errors: dict[str, ServerUnavailableError] = {}
    for name in list_required_model_roles(graph.stages[plan.name] for plan in plans):
        role = RoleModelClient(name, graph.settings)
        try:
            if name not in forms:
                states.append(
                    ModelRoleReadiness(name, "not tried", f"{role.model.model}: it looks to have nothing left to ask")
                )
            elif server_error := server_errors.get(role.model.settings_hash):
                raise server_error
            else:
                states.append(ModelRoleReadiness(name, "ready", validate_role_model_ready(role, forms[name])))
        except CueGateError as error:
            if isinstance(error, ServerUnavailableError):
                server_errors[role.model.settings_hash] = error
            states.append(ModelRoleReadiness(name, "not ready", str(error), error))
    return states


def delete_cached_request_failures(graph: StageGraph, stages: Sequence[Stage]) -> None:
    """Delete the cached failures of `stages`, so that the next run retries them."""
    store = graph.store
    with store.acquire_lock(), PipelineRunResources(graph.settings) as runtime:
        for stage in stages:
            runtime.reply_cache.delete_failures(map(str, stage.tasks))
            if store.has_table(stage.name) and store.read_metadata(stage.name).failed_request_count:
                store.mark_for_rebuild(stage.name)
