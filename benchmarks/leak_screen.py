"""The leak screen's recall and false rejections on model-labelled cues, with a real model as judge."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import yaml

from cuegate_assets.datasets.streaming.annotations.answers import infer_response_format
from cuegate_assets.datasets.streaming.cues.leak_detection import (
    find_cue_leak_rule_violation,
    find_cue_leak_with_judge_model,
)
from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
from cuegate_assets.models.role import Ask
from cuegate_assets.reward import normalize_answer
from cuegate_assets.settings import load_settings
from cuegate_assets.tables.proportions import BinomialProportion
from cuegate_assets_tests.support.roles import StandaloneRole

_DATA_DIRECTORY = Path(__file__).parent / "data"


@click.command()
@click.option(
    "--config", type=Path, default=_DATA_DIRECTORY / "leak_judge.yaml", help="The settings of the judge to measure."
)
@click.option("--cues", type=click.Choice(["held_out", "tuning"]), default="held_out", show_default=True)
def main(config: Path, cues: str) -> None:
    cases = [
        (
            kind,
            cue,
            entry
            | asdict(parse_stem_and_options(entry["question"]))
            | {
                "response_format": infer_response_format(normalize_answer(entry["ground_truth"])),
                "video_start": 0,
                "video_end": 12,
            },
        )
        for entry in yaml.safe_load((_DATA_DIRECTORY / f"cues_{cues}.yaml").read_bytes())
        for kind in ("leaking", "sound")
        for cue in entry[kind]
    ]

    async def screen_cue(ask: Ask, case: tuple[str, str, Any]) -> str | None:
        _, cue, row = case
        return find_cue_leak_rule_violation(cue, row) or await find_cue_leak_with_judge_model(ask, cue, row)

    results = list(zip(cases, StandaloneRole("judge", load_settings(config)).map(screen_cue, cases), strict=True))
    for (kind, cue, _), leak_reason in results:
        if (kind == "leaking") != bool(leak_reason):
            print(f"{kind}, {leak_reason or 'passed'}: {cue}")
    for kind, metric in (("leaking", "recall"), ("sound", "false rejections")):
        leak_reasons = [leak_reason for (label, _, _), leak_reason in results if label == kind]
        rule_rejection_count = sum(leak_reason not in (None, "judged_a_leak") for leak_reason in leak_reasons)
        print(
            f"{metric}: {BinomialProportion(sum(map(bool, leak_reasons)), len(leak_reasons))}; "
            f"by the rules alone: {rule_rejection_count}"
        )


if __name__ == "__main__":
    main()
