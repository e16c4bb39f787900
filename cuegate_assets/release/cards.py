"""The sections that every dataset card has. Each number comes from the build's table metadata and checks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import yaml

from cuegate_assets.pipeline.provenance import ReleaseProvenance
from cuegate_assets.release.publish import ReleaseLayout
from cuegate_assets.tables.proportions import BinomialProportion
from cuegate_assets.tables.schema import Table


def escape_markdown(text: object) -> str:
    """Return `text` on one line, with Markdown's special characters escaped."""
    return re.sub(r"([\\`*_\[\]<>|#&!~$])", r"\\\1", " ".join(str(text).split()))


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([escape_markdown(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_value_counts_table(
    frame: pl.DataFrame, column: str, count_header: str = "Rows", meanings: Mapping[str, str] | None = None
) -> str:
    """Return a Markdown table of the row count of each value in `column`, with its entry in `meanings` if given."""
    counts = frame.group_by(column).len().sort(column).rows()
    if meanings is None:
        return format_markdown_table([column.capitalize(), count_header], counts)
    return format_markdown_table(
        [column.capitalize(), count_header, "Means"], ((*row, meanings[row[0]]) for row in counts)
    )


@dataclass(frozen=True)
class DatasetCard:
    """The dataset-specific content of a release's `README.md`."""

    intro_blocks: Sequence[str]  # Markdown blocks, from the title on
    known_gaps: Sequence[str]
    table: Table[Any]  # provides the column descriptions
    license: str | None
    credit: str | None
    review_accuracy: BinomialProportion  # the questions marked right, among those marked in the random sample
    meanings: Mapping[str, str]  # the description of each drop reason

    def render_readme(self, layout: ReleaseLayout, provenance: ReleaseProvenance) -> bytes:
        """Return the content of `README.md`."""
        blocks = [
            self._render_front_matter(layout),
            *self.intro_blocks,
            "Videos are not included, and their paths are relative. No frame rate or pixel budget is fixed. "
            "`cuegate localize` renders each row's frames into a small clip, and writes a trainer's files. "
            "A row whose `videos` entry begins with `clips/` cannot be trained on without that. "
            "`metadata/sources.json` has the first 32 hex digits of each video's SHA-256.",
        ]
        if self.credit:
            blocks += ["## Credit", escape_markdown(self.credit)]
        blocks += [
            "## Columns",
            format_markdown_table(["Column", "Meaning"], self.table.column_descriptions.items()),
            *_render_review_accuracy_section(self.review_accuracy),
            *_render_stage_row_counts_section(provenance, self.meanings),
            *_render_checks_section(provenance),
            *_render_models_section(provenance),
            "## Known gaps",
            "\n".join(f"- {gap}" for gap in (*self.known_gaps, *_list_unpassed_checks(provenance))),
        ]
        return ("\n\n".join(blocks) + "\n").encode()

    def _render_front_matter(self, layout: ReleaseLayout) -> str:
        """Return the YAML front matter for the Hugging Face Hub. The first configuration is the default."""
        configs: list[dict[str, Any]] = [
            {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in files.items()]}
            for name, files in layout.items()
        ]
        configs[0]["default"] = True
        header: dict[str, Any] = {"task_categories": ["video-text-to-text"], "tags": ["video", "verl", "cuegate"]}
        if self.license:
            header["license"] = self.license
        return f"---\n{yaml.safe_dump(header | {'configs': configs}, sort_keys=False)}---"


def _render_review_accuracy_section(accuracy: BinomialProportion) -> list[str]:
    if not accuracy.n:
        return ["## Review", "No random sample has been reviewed, so the share of right labels is not measured."]
    low, high = accuracy.compute_confidence_interval()
    return [
        "## Review",
        f"Of {accuracy.n:,} questions that were drawn at random and reviewed, {accuracy.hits:,} were marked right: "
        f"{accuracy.value:.1%}, with a 95% interval of {low:.1%} to {high:.1%}. "
        "Those marked wrong were taken out, so this is the share to expect among the questions that nobody reviewed.",
    ]


def _render_stage_row_counts_section(provenance: ReleaseProvenance, meanings: Mapping[str, str]) -> list[str]:
    stage_metadata = [metadata for metadata in provenance.records.values() if metadata.rows_in]
    rows = (
        (metadata.name, f"{metadata.rows_in:,}", f"{metadata.rows:,}", metadata.drop_summary)
        for metadata in stage_metadata
    )
    reasons = sorted({reason for metadata in stage_metadata for reason in metadata.drops})
    return [
        "## Funnel",
        "What each stage of the build took in, kept and dropped.",
        format_markdown_table(["Stage", "In", "Kept", "Dropped"], rows),
        format_markdown_table(["Dropped as", "Means"], ((reason, meanings[reason]) for reason in reasons)),
    ]


def _render_checks_section(provenance: ReleaseProvenance) -> list[str]:
    rows = [
        (table, name, result.status, result.summary)
        for table, results in provenance.checks.items()
        for name, result in results.items()
        if name not in ("schema", "funnel") or result.status != "pass"
    ]
    return [
        "## Checks",
        "Intervals are 95%. A check that is `unknown` could not judge, and has not passed. "
        "Schema and row-count checks that passed are left out.",
        format_markdown_table(["Table", "Check", "Status", "Result"], rows),
        format_markdown_table(
            ["Check", "Measures"], {row[1]: provenance.check_descriptions[row[1]] for row in rows}.items()
        ),
    ]


def _list_unpassed_checks(provenance: ReleaseProvenance) -> list[str]:
    return [
        f"`{name}` on `{table}` is {result.status}."
        for table, results in provenance.checks.items()
        for name, result in results.items()
        if result.status != "pass"
    ]


def _render_models_section(provenance: ReleaseProvenance) -> list[str]:
    rows = {}
    for metadata in provenance.records.values():
        for role, model in metadata.settings["models"].items() if metadata.rows_in else ():
            sampling = ", ".join(f"{name} {value}" for name, value in model["sampling"].items())
            rows[role] = (role, model["model"], sampling)
    return [
        "## Models",
        format_markdown_table(["Role", "Model", "Sampling"], rows.values()),
        "Each request has its own seed. The presence penalty is 1.5 for captions and 0 elsewhere. "
        "`metadata/manifest.json` has every setting and hash.",
    ]
