"""The result of a run: its tables, check results, costs and errors."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.config.models import RoleName
from cuegate_assets.models.costs import RoleCost, TokenUsage
from cuegate_assets.models.model_role import RoleModelClient
from cuegate_assets.pipeline.graph import StageGraph


class TableCheckStatusLine(NamedTuple):
    """The status and summary of one check on one table."""

    table: str
    name: str
    status: str
    summary: str


@dataclass
class RunReport:
    """The result of `run`."""

    built: list[str] = field(default_factory=list)  # the tables that the run built, or found to be up to date
    checks: list[TableCheckStatusLine] = field(default_factory=list)
    spent: list[RoleCost] = field(default_factory=list)
    errors: list[CueGateError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    was_up_to_date: bool = False  # so nothing ran, and the checks are those of the last run

    @property
    def exit_status(self) -> int:
        return max((error.exit_status for error in self.errors), default=0)


def compute_role_costs(graph: StageGraph) -> list[RoleCost]:
    """Return the cost of each role in the steps that were executed with `graph`, including failed steps."""
    totals: dict[RoleName, tuple[TokenUsage, float]] = {}
    for role in (role for stage in graph.stages.values() for role in graph.get_stage_model_roles(stage).values()):
        (usage, seconds), (previous_usage, previous_seconds) = (
            role.get_step_usage(),
            totals.get(role.name, (TokenUsage(), 0)),
        )
        if usage.requests:
            totals[role.name] = previous_usage + usage, previous_seconds + seconds
    return [RoleCost(name, *total, RoleModelClient(name, graph.settings).model.price) for name, total in totals.items()]
