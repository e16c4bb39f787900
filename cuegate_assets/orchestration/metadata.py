"""A table's metadata for the Dagster UI. User text appears only where it is not parsed as Markdown."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg
from PIL import Image, ImageDraw, ImageFont

from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.gates import evaluate_check
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.review_entries import ReviewEntry
from cuegate_assets.pipeline.stage import BarChartData, Stage
from cuegate_assets.review.media import extract_still_files
from cuegate_assets.tables.schema import Table
from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.decoder_pool import DecoderPool

_PREVIEW_ROWS, _PREVIEW_CHARACTERS, _PREVIEW_DIGITS = 5, 300, 3
_USAGE_FIELDS = ("requests", "cache_hits", "prompt_tokens", "output_tokens")


def build_dagster_column_schema(table: Table[Any]) -> dg.TableSchema:
    return dg.TableSchema(
        [dg.TableColumn(field.name, str(field.type), table.column_descriptions[field.name]) for field in table.schema]
    )


def build_dagster_preview_table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    """Return `rows` as a Dagster table of plain text, with each cell truncated to `_PREVIEW_CHARACTERS`."""
    records = [
        {name: _format_table_cell_as_text(value)[:_PREVIEW_CHARACTERS] for name, value in row.items()} for row in rows
    ]
    return dg.MetadataValue.table(list(map(dg.TableRecord, records)))


def _format_table_cell_as_text(value: object) -> str:
    """Return `value` as plain text instead of JSON: a chat message as its content, and a float rounded."""
    match value:
        case {"role": _, "content": str(text)}:
            return text
        case dict():
            return ", ".join(f"{name}: {_format_table_cell_as_text(member)}" for name, member in value.items())
        case list():
            return " | ".join(map(_format_table_cell_as_text, value))
        case float():
            return str(round(value, _PREVIEW_DIGITS))
    return "" if value is None else str(value)


def _format_markdown_image(data: bytes, image_format: str) -> str:
    return f"![](data:image/{image_format};base64,{base64.b64encode(data).decode()})"


def _render_bar_chart(bars: BarChartData) -> dg.MarkdownMetadataValue:
    image = Image.new("RGB", (640, 24 * len(bars) + 16), "white")
    draw, font, max_value = ImageDraw.Draw(image), ImageFont.load_default(14), max(bars.values()) or 1
    for row_index, (label, value) in enumerate(bars.items()):
        center_y, end_x = 20 + 24 * row_index, 200 + 360 * value / max_value
        draw.text((190, center_y), label, "black", font, "rm")
        draw.rectangle((200, center_y - 8, end_x, center_y + 8), "#4f43dd")
        draw.text((end_x + 8, center_y), f"{value:,}", "black", font, "lm")
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return dg.MetadataValue.md(_format_markdown_image(buffer.getvalue(), "png"))


def _format_markdown_code_block(text: str) -> str:
    """Return `text` as an indented Markdown code block, which, unlike a fenced block, its content cannot close."""
    return "\n".join(f"    {line}" for line in text.splitlines())


def _render_sample_entries_as_markdown(entries: list[ReviewEntry], decoders: DecoderPool) -> dg.MarkdownMetadataValue:
    thumbnails = {
        still: still.copy_with_small_size() for entry in entries for panel in entry.panels for still in panel.stills
    }
    image_paths = extract_still_files(thumbnails.values(), decoders)
    blocks = []
    for entry in entries:
        blocks += ["---", _format_markdown_code_block("\n".join([entry.title, entry.text, *entry.notes]))]
        for panel in entry.panels:
            images = [
                _format_markdown_image(image_paths[thumbnails[still]].read_bytes(), "jpeg")
                for still in panel.stills
                if thumbnails[still] in image_paths
            ]
            blocks += [
                " ".join(images) or "No frames.",
                _format_markdown_code_block("\n".join([panel.heading, *panel.notes])),
            ]
    return dg.MetadataValue.md("\n\n".join(blocks[1:]))


def _build_kept_and_dropped_rows_table(units: Mapping[str, str], store: TableStore) -> dg.TableMetadataValue:
    rows = []
    for name, unit in units.items():
        table_metadata = store.read_metadata(name)
        rows.append({"stage": name, "kept": f"{table_metadata.rows:,} {unit}", "dropped": table_metadata.drop_summary})
    return build_dagster_preview_table(rows)


def build_row_count_and_usage_metadata(stage: Stage, graph: StageGraph, was_built: bool) -> dict[str, Any]:
    """Return the row counts of the table of `stage`, and the cost of its last build, in this run or an earlier one."""
    table_metadata = graph.store.read_metadata(stage.name)
    metadata: dict[str, Any] = {
        "dagster/row_count": table_metadata.rows,
        "built": "in this run" if was_built else "earlier, and still up to date",
        "path": dg.MetadataValue.path(stage.output_directory or graph.store.get_table_path(stage.name)),
        "seconds": table_metadata.seconds,
    }
    if stage.has_funnel:
        metadata |= {"rows_in": table_metadata.rows_in, "rows_dropped": sum(table_metadata.drops.values())}
    if stage.roles:
        metadata |= {name: sum(usage.get(name, 0) for usage in table_metadata.usage.values()) for name in _USAGE_FIELDS}
    if arguments := table_metadata.notes.get("arguments"):
        metadata["trainer_arguments"] = arguments
    if not table_metadata.rows:
        metadata["empty_because"] = (
            f"It {table_metadata.empty_table_explanation}."
            if table_metadata.rows_in
            else "There was nothing for it to do or list."
        )
    return metadata


def build_asset_preview_metadata(stage: Stage, freshness: FreshnessChecker, decoders: DecoderPool) -> dict[str, Any]:
    """Return the plots, funnel, check summaries, samples and preview of the table of `stage`."""
    store, views = freshness.graph.store, stage.views
    table_metadata, table = store.read_metadata(stage.name), store.scan_table(stage.name)
    plots: dict[str, BarChartData] = {"drop_codes": table_metadata.drops}
    if views.plots:
        plots |= views.plots(store)
    if "reason" in stage.table.schema.names:
        plots["reasons"] = dict(table.group_by("reason").len().sort("reason").collect().iter_rows())
    metadata: dict[str, Any] = {name: _render_bar_chart(bars) for name, bars in plots.items() if bars}
    if views.funnel:
        metadata["funnel"] = _build_kept_and_dropped_rows_table(views.funnel, store)
    if not table_metadata.rows:
        return metadata
    for check in stage.checks:
        if check.name in views.checks:
            metadata[check.name] = evaluate_check(check, stage, freshness).summary
    if views.samples:
        metadata["samples"] = _render_sample_entries_as_markdown(views.samples(store), decoders)
    if scores := table_metadata.notes.get("scores"):
        metadata["scores"] = build_dagster_preview_table(scores)
    return metadata | {"preview": build_dagster_preview_table(table.head(_PREVIEW_ROWS).collect().to_dicts())}
