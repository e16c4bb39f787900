"""The streaming release: the training tables, the exclusions and known issues, and the dataset card."""

from pathlib import Path

import polars as pl

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.cues.cue_issues import find_rows_lacking_window_evidence
from cuegate_assets.datasets.streaming.drop_reasons import REASON_DESCRIPTIONS, ExclusionReason
from cuegate_assets.datasets.streaming.review_targets import DATASET, ROW_DESCRIPTION
from cuegate_assets.datasets.streaming.schemas import CURRENT
from cuegate_assets.pipeline.provenance import ReleaseProvenance
from cuegate_assets.pipeline.review_entries import ReviewTarget
from cuegate_assets.release.cards import DatasetCard, format_markdown_table, format_value_counts_table
from cuegate_assets.release.publish import (
    ReleaseContents,
    ReleaseRowFormat,
    serialize_json,
    validate_release_table_not_empty,
    write_release_directory,
)
from cuegate_assets.review.decisions import ReviewDecisions
from cuegate_assets.tables.outcome import Outcome

_TABLE_DESCRIPTIONS = {
    "current": "The default: training rows with no exclusion, and all four prompts",
    "balanced": "For reinforcement learning: `current` less guessable or unsupported rows, with direct answers",
    "grpo": "Asks for a direct answer and has no cues. Retains benchmark overlaps",
    "legacy": "For the archive. Retains every excluded training row. Its two reference prompts are reconstructed",
    "validation": "Held out by source video, with no cues. A split of each configuration",
}
_CUE_ACCURACY_NOTE = (
    "Cues are model-written. Some may point to the wrong place, or go with the answer; `cue_leak` measures that."
)
_OVERLAP_EXCLUDED_NOTE = (
    "Overlap is excluded only for the benchmarks named in the manifest. "
    "A copy that is cropped, sped up or set on a background that is not plain may be missed."
)
_OVERLAP_KEPT_NOTE = "Rows whose video is in a benchmark were kept, so scores on that benchmark may be too high."
_NO_CREDIT_NOTE = "Questions and answers are their authors' work, under their terms. `streaming.credit` was not set."


def write_release(
    current: pl.DataFrame,
    balanced: pl.DataFrame,
    legacy: pl.DataFrame,
    grpo: pl.DataFrame,
    validation: pl.DataFrame,
    verifiable_qa: pl.DataFrame,
    base_pool: pl.DataFrame,
    exclusions: pl.DataFrame,
    known_issues: pl.DataFrame,
    cues: pl.DataFrame,
    policy: FramePolicy,
    license: str | None,
    credit: str | None,
    excluded_reasons: list[ExclusionReason],
    decisions: Path,
    provenance: ReleaseProvenance,
    output_directory: Path,
) -> Outcome:
    """Write the tables, metadata and dataset card to `output_directory`. Raise if `current` is empty."""
    validate_release_table_not_empty("current", provenance)
    known_issues = pl.concat([known_issues, find_rows_lacking_window_evidence(base_pool, cues)])
    layout, tables, files = {}, {}, {}
    for name, table in {"current": current, "balanced": balanced, "legacy": legacy, "grpo": grpo}.items():
        layout[name] = {"train": f"data/{name}/train-00000-of-00001.parquet"}
        tables[layout[name]["train"]] = table
    if validation.height:  # `datasets` cannot open a split that has no rows
        path = "data/validation-00000-of-00001.parquet"
        tables[path] = validation
        for splits in layout.values():
            splits["validation"] = path
    files["metadata/exclusions.json"] = serialize_json(exclusions.to_dicts())
    files["metadata/known_issues.json"] = serialize_json(known_issues.to_dicts())
    table_summaries = ((name, f"{provenance.records[name].rows:,}", text) for name, text in _TABLE_DESCRIPTIONS.items())
    introduction = [
        "# Streaming video questions with teacher cues",
        "Each question is answered from a window that ends where it is asked. "
        "A *cue* tells a teacher model when or where to look, for a student model to learn from it without the cue. "
        "No request that wrote its words saw the options, the answer, or anything after the window. "
        "Its times are the source's.",
        format_markdown_table(["Table", "Rows", "Holds"], table_summaries),
        "## Exclusions",
        format_value_counts_table(exclusions, "reason", meanings=REASON_DESCRIPTIONS),
        "## Known issues",
        format_value_counts_table(known_issues, "reason", meanings=REASON_DESCRIPTIONS),
        "## Cues",
        format_value_counts_table(cues, "status", meanings=REASON_DESCRIPTIONS),
    ]
    limitations = [
        _CUE_ACCURACY_NOTE,
        _OVERLAP_EXCLUDED_NOTE if ExclusionReason.BENCHMARK_OVERLAP in excluded_reasons else _OVERLAP_KEPT_NOTE,
    ]
    if allowed_reasons := [reason.value for reason in ExclusionReason if reason not in excluded_reasons]:
        limitations.append(
            f"The settings kept the rows that would have been excluded as: {', '.join(allowed_reasons)}."
        )
    if not credit:
        limitations.append(_NO_CREDIT_NOTE)
    review_targets = (
        ReviewTarget("row", *review_key)
        for review_key in verifiable_qa.select("sample_id", ROW_DESCRIPTION).iter_rows()
    )
    card = DatasetCard(
        introduction,
        limitations,
        CURRENT,
        license,
        credit,
        ReviewDecisions(decisions, DATASET).compute_sampled_accuracy(review_targets),
        REASON_DESCRIPTIONS,
    )
    files["README.md"] = card.render_readme(layout, provenance)
    content_hashes = dict(base_pool.select("video", "content").drop_nulls().iter_rows())
    return write_release_directory(
        ReleaseContents(
            "streaming", files, tables, CURRENT, ReleaseRowFormat("sample_id"), layout, content_hashes, policy
        ),
        provenance,
        output_directory,
    )
