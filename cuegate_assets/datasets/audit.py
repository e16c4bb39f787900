"""`cuegate audit`: running the asset checks on any verl-style Parquet file."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from cuegate_assets.common.errors import UsageError
from cuegate_assets.datasets.multihop import checks as multihop
from cuegate_assets.datasets.multihop.stages.keepers import DATA_SOURCE
from cuegate_assets.datasets.streaming import checks as streaming
from cuegate_assets.tables.checks import Result, create_unknown_check_result
from cuegate_assets.tables.verl import get_struct_field_names, select_ground_truth


def _read_verl_table(path: Path) -> pl.DataFrame:
    try:
        table = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise UsageError(f"{path} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
    if "reward_model" not in table and "ground_truth" in table:
        table = table.with_columns(reward_model=pl.struct("ground_truth"))
    return table


def _is_localized_multihop_table(table: pl.DataFrame) -> bool:
    """Return whether `table` has CueGate's multi-hop questions, which `localize` writes without their hops."""
    return "data_source" in table and bool((table["data_source"].cast(pl.String) == DATA_SOURCE).all())


def run_checks_on_verl_table(path: Path) -> dict[str, Result]:
    """Return each check's result on the table at `path`, by name. A check that lacks its columns is `unknown`."""
    table = _read_verl_table(path)
    reward_fields = dict(getattr(table.schema.get("reward_model"), "to_schema", dict)())
    has_answers = "ground_truth" in reward_fields
    has_text = has_answers and "content" in get_struct_field_names(table, "prompt")
    has_videos = has_text and isinstance(table.schema.get("videos"), pl.List)
    has_hops = has_text and multihop.has_hop_columns(table)
    # Totals and counts are both integers; only a stated format or a window marks a table as streaming.
    if "response_format" in table:
        is_streaming = table["response_format"].is_not_null().any()
    else:
        is_streaming = not has_hops and "video_end" in get_struct_field_names(table, "videos")
    has_integers = has_answers and table.select(select_ground_truth().str.contains(r"^-?\d+$").all()).item()
    integrity = (
        multihop.check_multihop_row_integrity
        if has_hops or _is_localized_multihop_table(table)
        else streaming.check_external_table_integrity
    )
    checks: dict[str, tuple[Callable[[pl.DataFrame], Result], bool]] = {
        "integrity": (integrity, has_videos),
        "then_rate": (multihop.check_then_branch_rate, has_hops),
        "blind_solver_rate": (multihop.check_blind_solver_rate, has_hops),
        "answer_diversity": (multihop.check_answer_diversity, has_integers and not is_streaming),
        "longest_option": (streaming.check_longest_option_bias, has_text),
        "text_shortcut": (streaming.check_text_only_accuracy, has_text),
        "missing_options": (streaming.check_missing_options, has_text),
        "answer_skew": (streaming.check_answer_skew, has_text),
        "count_skew": (streaming.check_counting_answer_skew, has_text and is_streaming),
    }
    return {
        name: check(table)
        if is_supported
        else create_unknown_check_result("the table's columns do not support this check")
        for name, (check, is_supported) in checks.items()
    }
