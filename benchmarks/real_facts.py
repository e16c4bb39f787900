"""Measure the guessability and the accuracy of hops that real models generate from real footage.

Run it once to measure the priors and to write a contact sheet of each video. Inspect the sheets, write `true` or
`false` into each line of `labels.jsonl`, and run it again for the fraction of hops that are true. A fact is true if the
frames show it and rule out its twin. An order is true if both scenes are present and the first ends before the second
starts.
"""

import json
from pathlib import Path

import click
import polars as pl
from PIL import Image, ImageDraw, ImageFont

from cuegate_assets.common.hashing import compute_digest, is_in_hash_based_sample
from cuegate_assets.datasets.multihop.facts.fact_twins import describe_fact, format_gapped_condition
from cuegate_assets.datasets.multihop.facts.language_priors import format_quoted_list
from cuegate_assets.datasets.multihop.schemas import FACTS, FactRow
from cuegate_assets.models.request import Choice, Failure, Request
from cuegate_assets.models.role import Ask
from cuegate_assets.orchestration.runner import run
from cuegate_assets.settings import Settings, load_settings
from cuegate_assets.tables.proportions import BinomialProportion
from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.frames import Clip, decode_clip, sample_midpoint_times
from cuegate_assets_tests.support.roles import StandaloneRole

_LABELS_PER_KIND, _SHEET_COLUMNS, _TILE_WIDTH, _TILE_HEIGHT = 50, 4, 480, 288


async def _guesses_true_value(ask: Ask, fact: FactRow) -> bool:
    values = (fact["true_value"], fact["false_value"])[
        :: 1 if is_in_hash_based_sample(0.5, "coin", fact["fact_id"]) else -1
    ]
    reply = await ask(
        Request(
            "guess", Choice, {"statement": format_gapped_condition(fact), "values": format_quoted_list(values)}, values
        )
    )
    if isinstance(reply, Failure):
        raise click.ClickException(f"The blind solver failed: {reply.detail}")
    return reply.answer == fact["true_value"]


def report_priors(settings: Settings, store: TableStore) -> None:
    """Print how often the blind solver, which had no role in the build, prefers each fact to its false twin."""
    solver_settings = settings.model_copy(update={"models": {"generator": settings.get_model_settings("blind_solver")}})
    facts = [(name, fact) for name in ("facts", "pixel_checks") for fact in FACTS.rows(store.read(name))]
    outcomes = StandaloneRole("generator", solver_settings).map(_guesses_true_value, [fact for _, fact in facts])
    for table in ("facts", "pixel_checks"):
        table_outcomes = [is_correct for (name, _), is_correct in zip(facts, outcomes, strict=True) if name == table]
        print(
            f"shown both twins of each row of {table}, it picks the true one: "
            f"{BinomialProportion(sum(table_outcomes), len(table_outcomes))}"
        )


def write_contact_sheets(store: TableStore, video_root: Path) -> None:
    """Write one contact sheet per video to the output directory, with the middle frame of each segment."""
    for video_id, video in store.read("videos", "video_id", "video").iter_rows():
        spans = store.read("captions_1080p").filter(video_id=video_id).select("start", "end").rows()
        sheet = Image.new(
            "RGB", (_TILE_WIDTH * _SHEET_COLUMNS, _TILE_HEIGHT * -(-len(spans) // _SHEET_COLUMNS)), "white"
        )
        for index, span in enumerate(spans):
            corner = _TILE_WIDTH * (index % _SHEET_COLUMNS), _TILE_HEIGHT * (index // _SHEET_COLUMNS)
            clip = Clip(video_root / video, "", *span, sample_midpoint_times(*span, 1), _TILE_WIDTH * _TILE_HEIGHT)
            sheet.paste(Image.fromarray(decode_clip(clip)[0]), corner)
            label = {"font": ImageFont.load_default(24), "stroke_width": 3, "stroke_fill": "black"}
            ImageDraw.Draw(sheet).text(corner, f"{span[0]:.0f} s", "yellow", **label)
        sheet.save(store.output / f"{video_id}.jpg")


def sample_hops_for_labelling(store: TableStore) -> list[dict[str, object]]:
    """Return unlabelled samples of the candidates' order hops, with their truth values, and of verified facts."""
    hops = store.read("candidates").filter(variant="source")["hops"].explode().struct.unnest()
    orders = {}
    for fact_id, condition, holds in hops.filter(kind="order").select("fact_id", "condition", "holds").iter_rows():
        orders[fact_id] = f"{condition}: {holds}"
    facts = {
        fact["fact_id"]: f"at {fact['evidence'][0]['start']:.0f} s, {describe_fact(fact)}"
        for fact in FACTS.rows(store.read("pixel_checks"))
    }
    return [
        {"id": fact_id, "kind": kind, "claim": claims[fact_id], "true": None}
        for kind, claims in (("order", orders), ("other", facts))
        for fact_id in sorted(sorted(claims, key=compute_digest)[:_LABELS_PER_KIND])
    ]


@click.command(help=__doc__)
@click.argument("config", type=Path)
def main(config: Path) -> None:
    settings = load_settings(config)
    store, path = TableStore(settings.output), settings.output / "labels.jsonl"
    assert settings.multihop
    if errors := run(settings, ["candidates"]).errors:
        raise click.ClickException(str(errors[0]))
    for name in ("scenes", "facts", "scene_checks", "pixel_checks", "candidates"):
        print(f"{name}: {store.read_metadata(name).rows}. Dropped: {store.read_metadata(name).drop_summary}")
    if not path.exists():
        write_contact_sheets(store, settings.multihop.videos)
        path.write_text("".join(json.dumps(entry) + "\n" for entry in sample_hops_for_labelling(store)))
    report_priors(settings, store)
    for (kind,), labels in pl.read_ndjson(path).drop_nulls("true").group_by("kind"):
        print(f"{kind} hops that are true: {BinomialProportion(int(labels['true'].sum()), labels.height)}")


if __name__ == "__main__":
    main()
