"""Totals and table output of each role's actual or estimated cost."""

from collections.abc import Sequence

from cuegate_assets.cli.printing import print_table
from cuegate_assets.models.costs import RoleCost, TokenUsage


def compute_cost_totals(costs: Sequence[RoleCost]) -> dict[str, float | None]:
    """Return the totals of `costs`. Tokens and hours are None if unknown for any role; money covers priced roles."""
    usage, amounts = sum((cost.usage for cost in costs), TokenUsage()), [cost.money for cost in costs if cost.price]
    has_token_counts = all(cost.has_token_counts for cost in costs)
    return {
        "requests": round(usage.requests),
        "prompt_tokens": round(usage.prompt_tokens) if has_token_counts else None,
        "output_tokens": round(usage.output_tokens) if has_token_counts else None,
        "hours": _sum_values_if_all_known([cost.hours for cost in costs]),
        "money": _sum_values_if_all_known(amounts) if amounts else None,
        "is_upper_bound": any(cost.is_upper_bound for cost in costs),
    }


def _sum_values_if_all_known(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values), 0.0)


def print_cost_table(title: str, costs: Sequence[RoleCost]) -> None:
    """Print a row for each role in `costs`, and their total. Include a money column only if a model has a price."""
    header = [title, "Requests", "Prompt tokens", "Output tokens", "Hours"]
    if any(cost.price for cost in costs):
        header.append("Money")
    rows = [_format_cost_row(cost.role, [cost]) for cost in costs]
    if len(costs) > 1:
        rows.append(_format_cost_row("all", costs))
    print_table(header, (row[: len(header)] for row in rows))


def _format_cost_row(name: str, costs: Sequence[RoleCost]) -> list[str]:
    total = compute_cost_totals(costs)
    prefix = "up to " if total["is_upper_bound"] else ""
    counts = [
        "not measured" if total[key] is None else f"{prefix}{total[key]:,}"
        for key in ("requests", "prompt_tokens", "output_tokens")
    ]
    hours = "not measured" if total["hours"] is None else f"{prefix}{total['hours']:,.2f}"
    return [name, *counts, hours, "-" if total["money"] is None else f"{prefix}{total['money']:,.2f}"]
