"""Comparison of two builds, for `cuegate compare`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.models.costs import TokenUsage
from cuegate_assets.planning.estimates import get_recorded_task_token_usage
from cuegate_assets.tables.store import TableMetadata, TableStore

ComparisonRow = tuple[str, ...]


def _read_build_table_metadata(output: Path) -> dict[str, TableMetadata]:
    """Return the metadata of each table under `output`, by name. Raise `UsageError` if there is none."""
    if records := TableStore(output).read_all_metadata():
        return records
    raise UsageError(f"{output} holds no build. Pass the folder that `output` names in the settings.")


def _flatten_mapping(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yield the leaves of the nested mapping `value`, each with its dotted key under `path`."""
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from _flatten_mapping(member, f"{path}.{key}" if path else key)
    else:
        yield path, value


def _collect_build_settings_and_hashes(
    records: Mapping[str, TableMetadata], shared_stages: list[str]
) -> dict[str, Any]:
    """Return what can make builds differ: settings, models, prompts, input, and the code of `shared_stages`."""
    build_inputs: dict[str, Any] = {
        "CueGate's code": compute_digest([records[name].settings["code"] for name in shared_stages])[:8]
    }
    for name, record in records.items():
        build_inputs |= _flatten_mapping({name: record.settings["options"], "models": record.settings["models"]}, "")
        if not records.keys() & record.inputs.keys():
            build_inputs[f"input: {name}"] = record.sha256[:8]
    return build_inputs


def _compare_token_usage_by_role(builds: Sequence[Mapping[str, TableMetadata]]) -> list[ComparisonRow]:
    """Return each role's requests and tokens in each of `builds`, including cache hits."""
    totals: list[defaultdict[str, TokenUsage]] = [defaultdict(TokenUsage) for _ in builds]
    for total, build in zip(totals, builds, strict=True):
        for record in build.values():
            for task in record.usage:
                total[task.partition("/")[0]] += get_recorded_task_token_usage(record, task)
    return [
        (role, *(f"{total[role].requests:,.0f} requests, {total[role].tokens:,.0f} tokens" for total in totals))
        for role in dict.fromkeys(role for total in totals for role in total)
    ]


def compare_builds(left: Path, right: Path) -> dict[str, list[ComparisonRow]]:
    """Return four tables by title: funnels, drops per input row, cost, and the settings and inputs that differ."""
    builds = _read_build_table_metadata(left), _read_build_table_metadata(right)
    funnels, drop_rates = [], []
    for name in builds[0] | builds[1]:
        pair = [build.get(name) for build in builds]
        funnels.append(
            (name, *(f"{metadata.rows_in:,} → {metadata.rows:,}" if metadata else "not built" for metadata in pair))
        )
        for reason in sorted({reason for record in pair if record for reason in record.drops}):
            fractions = [
                metadata.drops.get(reason, 0) / metadata.rows_in if metadata and metadata.rows_in else 0
                for metadata in pair
            ]
            drop_rates.append(
                (
                    f"{name}: {reason}",
                    *(f"{fraction:.1%}" for fraction in fractions),
                    f"{100 * (fractions[1] - fractions[0]):+.1f} pp",
                )
            )
    shared_stages = sorted(builds[0].keys() & builds[1].keys())
    left_inputs, right_inputs = (_collect_build_settings_and_hashes(build, shared_stages) for build in builds)
    changes: dict[ComparisonRow, list[str]] = {}  # several stages may use one setting
    for key in sorted(left_inputs.keys() | right_inputs.keys()):
        if left_inputs.get(key) != right_inputs.get(key):
            change = (key.partition(".")[2] or key, str(left_inputs.get(key, "-")), str(right_inputs.get(key, "-")))
            changes.setdefault(change, []).append(key)
    differences = [(", ".join(keys), *values) for (_, *values), keys in changes.items()]
    return {
        "Funnel": list(funnels),
        "Drop rate": list(drop_rates),
        "Cost": _compare_token_usage_by_role(builds),
        "What differs": list(differences),
    }
