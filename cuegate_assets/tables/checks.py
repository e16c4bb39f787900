"""The result type of checks, functions that build results, and every table's `schema` and `funnel` checks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl
import pyarrow.parquet as pq

from cuegate_assets.tables.proportions import FALSE_ALARM_RATE, MIN_TRIALS, BinomialProportion
from cuegate_assets.tables.schema import Table
from cuegate_assets.tables.store import TableStore

CheckStatus = Literal["pass", "warn", "fail", "unknown"]
MAX_OFFENDERS = 50


@dataclass(frozen=True)
class Result:
    """The result of a check: its status, main value and summary, with further metrics and the ids of offending rows."""

    status: CheckStatus
    value: float | None
    summary: str
    figures: Mapping[str, float] = field(default_factory=dict)
    offenders: list[str] = field(default_factory=list)


def create_unknown_check_result(reason: str) -> Result:
    """Return the result of a check that could not be evaluated. It is never displayed as passed."""
    return Result("unknown", None, reason)


def get_most_severe_check_result(results: Iterable[Result]) -> Result:
    """Return the result with the most severe status."""
    return min(results, key=lambda result: ("fail", "warn", "unknown", "pass").index(result.status))


def build_check_result_from_violations(
    offenders_by_rule: Mapping[str, Iterable[object]], failure_status: CheckStatus = "fail"
) -> Result:
    """Pass if no rule has an offender, or else report `failure_status`. Each key describes its rule's violation."""
    violations = {
        rule: offender_ids for rule, ids in offenders_by_rule.items() if (offender_ids := [str(id_) for id_ in ids])
    }
    if not violations:
        return Result("pass", 0, "no offending rows")
    offenders = list(dict.fromkeys(id_ for ids in violations.values() for id_ in ids))
    summary = "; ".join(f"{rule}: {len(ids):,}" for rule, ids in violations.items())
    return Result(failure_status, len(offenders), summary, offenders=offenders[:MAX_OFFENDERS])


def check_proportion_in_range(
    proportion: BinomialProportion,
    expected_range: tuple[float, float],
    failure_status: CheckStatus,
    *,
    comparison_count: int = 1,
    alpha: float = FALSE_ALARM_RATE,
    label: str = "",
    figures: Mapping[str, float] | None = None,
) -> Result:
    """Report `failure_status` only if the confidence interval of `proportion` lies outside `expected_range`.

    `alpha` is divided by `comparison_count`, for a proportion that is the most extreme of that many. Otherwise the
    check passes, or is `unknown` with fewer than `MIN_TRIALS` trials. `label` prefixes the summary.
    """
    low, high = proportion.compute_confidence_interval(alpha / comparison_count)
    status: CheckStatus = "pass"
    assessment = f"healthy: {expected_range[0]:.3f}–{expected_range[1]:.3f}"
    if low > expected_range[1] or high < expected_range[0]:
        status = failure_status
    elif proportion.n < MIN_TRIALS:
        status, assessment = "unknown", "too few to tell"
    low_95, high_95 = proportion.compute_confidence_interval()
    figures = {"n": proportion.n, "low_95": low_95, "high_95": high_95, **(figures or {})}
    return Result(status, proportion.value, f"{label} {proportion}; {assessment}".strip(), figures)


def check_table_integrity_and_schema(store: TableStore, table: Table[Any]) -> Result:
    """Check that the file of `table` is unmodified, has the declared columns, and has no null in a required one."""
    if not store.is_table_intact(table.name):
        return Result("fail", 1, f"the file is missing or changed after it was built; run `cuegate run {table.name}`")
    stored_schema = pq.read_schema(store.get_table_path(table.name))
    mismatched_columns = {column.name for column in set(stored_schema.remove_metadata()) ^ set(table.schema)}
    if mismatched_columns:
        return build_check_result_from_violations(
            {"columns that differ from the declaration": sorted(mismatched_columns)}
        )
    null_counts = pl.scan_parquet(store.get_table_path(table.name), glob=False).select(
        pl.col(table.non_nullable_columns).null_count()
    )
    null_columns = [column.name for column in null_counts.collect(engine="streaming") if column.item()]
    return build_check_result_from_violations({"required columns with nulls": sorted(null_columns)})


def check_row_counts_reconcile(store: TableStore, name: str) -> Result:
    """Check that the input row count of table `name` equals the kept plus the dropped rows in its files."""
    rows_in, kept, dropped = (
        store.read_metadata(name).rows_in,
        pq.read_metadata(store.get_table_path(name)).num_rows,
        store.read_drops(name),
    )
    unaccounted_count = rows_in - kept - dropped.height
    summary = f"{rows_in:,} in, {kept:,} kept, {dropped.height:,} dropped"
    return Result(
        "fail" if unaccounted_count else "pass", unaccounted_count, summary, {"rows_in": rows_in, "kept": kept}
    )
