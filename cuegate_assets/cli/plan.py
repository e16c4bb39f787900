"""The `cuegate plan` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cuegate_assets.cli.options import DEFAULT_CONFIG, config_option
from cuegate_assets.common.errors import CueGateError, UsageError

if TYPE_CHECKING:
    from cuegate_assets.planning.plan import RunCostEstimate, StageFreshnessAndCostEstimate
    from cuegate_assets.planning.preparation import ModelRoleReadiness


@click.command("plan")
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print the totals as JSON.")
def run_plan_command(config: Path | None, as_json: bool) -> None:
    """Check settings, servers and GPU fit; price the work that is left."""
    from cuegate_assets.cli.costs import compute_cost_totals
    from cuegate_assets.common.locks import LockBusyError
    from cuegate_assets.datasets.registry import build_stage_graph
    from cuegate_assets.planning.plan import estimate_run_cost
    from cuegate_assets.planning.preparation import check_model_roles_ready
    from cuegate_assets.planning.prompt_overrides import warn_unused_prompt_overrides
    from cuegate_assets.settings import load_settings

    graph = build_stage_graph(load_settings(config or DEFAULT_CONFIG))
    warn_unused_prompt_overrides(graph)
    try:
        run_plan = estimate_run_cost(graph, wait=False)
    except LockBusyError as error:
        raise CueGateError(f"{error}. Run `cuegate plan` there, or once that run has ended.") from None
    roles = check_model_roles_ready(graph, run_plan.stages)
    if as_json:
        totals_by_role = {cost.role: compute_cost_totals([cost]) for cost in run_plan.role_costs}
        click.echo(
            json.dumps(
                compute_cost_totals(run_plan.role_costs) | {"roles": totals_by_role, "input": run_plan.inputs}, indent=1
            )
        )
    else:
        _print_run_plan(run_plan, roles)
    if unready_roles := [role for role in roles if role.error]:
        detail = unready_roles[0].detail if as_json else "The first table says why."
        raise UsageError(f"Not ready: {', '.join(role.name for role in unready_roles)}. {detail}")


def _format_remaining_requests(stage: "StageFreshnessAndCostEstimate") -> str:
    if any(task.is_upper_bound for task in stage.tasks):
        return f"up to {max(1, stage.remaining_usage.requests):,.0f}"
    return f"about {stage.remaining_usage.requests:,.0f}" if round(stage.remaining_usage.requests) else "0"


def _print_run_plan(run_plan: "RunCostEstimate", roles: "list[ModelRoleReadiness]") -> None:
    from cuegate_assets.cli.costs import print_cost_table
    from cuegate_assets.cli.printing import print_line, print_table

    print_table(("Role", "Status", "Where"), ((role.name, role.status, role.detail) for role in roles))
    rows = (
        (
            stage.name,
            "up to date" if stage.is_up_to_date else "to build",
            f"{stage.cached_reply_count:,}",
            _format_remaining_requests(stage),
        )
        for stage in run_plan.stages
    )
    print_table(("Asset", "State", "Replies cached", "Requests to make"), rows)
    print_cost_table("Left for", run_plan.role_costs)
    print_line()
    for dataset, summary in run_plan.inputs.items():
        print_line(f"{dataset}: {summary}")
    if unmeasured_stages := [
        stage.name for stage in run_plan.stages if not all(task.is_measured for task in stage.tasks)
    ]:
        print_line(
            f"No build has measured {', '.join(unmeasured_stages)}, "
            "so their request counts are rough and their tokens unknown. "
            "Run a pilot to measure them: `cuegate run --sample 5`."
        )
    if any(cost.is_upper_bound for cost in run_plan.role_costs):
        print_line(
            '"Up to" is the whole cost of a stage at or below a change. Cached replies that still apply will lower it.'
        )
