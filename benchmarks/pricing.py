"""Benchmark of `plan`'s estimate against a build's actual usage. A simulation: real prompts, scripted models.

The corpus mixes clips of about 10 s with videos of about 20 minutes. The pilot samples a tenth of them.
"""

import itertools
import json
import tempfile
from collections import Counter
from pathlib import Path

import click

from cuegate_assets.common.progress import console
from cuegate_assets.datasets.registry import Settings
from cuegate_assets_tests.support.project import SyntheticProject
from cuegate_assets_tests.support.scripted_models import ScriptedModels
from cuegate_assets_tests.support.server import ScriptedModelServer
from cuegate_assets_tests.support.stories import (
    FIRST_HARD_STORY_ID,
    generate_hard_shots,
    render_concatenated_stories,
    render_story,
)

_CLIP_COUNT, _LONG_VIDEO_COUNT, _MIN_LONG_DURATION_S = 40, 10, 1150
_USAGE_KEYS = ("requests", "prompt_tokens", "output_tokens")


class _PromptSensitiveModels(ScriptedModels):
    def reply_to_propose(self, text: str, body: dict[str, object]) -> str:
        """Return different facts for the edited prompt, as a real generator would. The end of `text` seeds them."""
        return super().reply_to_propose(text + " " if "hard quiz" in text else text, body)


def _render_corpus(project: SyntheticProject, seed: int) -> None:
    stories = itertools.count(FIRST_HARD_STORY_ID + 1000 * seed)
    for index in range(_CLIP_COUNT):
        render_story(project.directory / f"stories/{seed}-clip{index}.mp4", 100 * seed + index, scenes=3 + index % 2)
    for index in range(_LONG_VIDEO_COUNT):
        video_stories: list[int] = []
        while (
            sum(shot.seconds for story in video_stories for shot in generate_hard_shots(story)) < _MIN_LONG_DURATION_S
        ):
            video_stories.append(next(stories))
        render_concatenated_stories(project.directory / f"stories/{seed}-long{index}.mp4", video_stories)


def _compare_plan_with_build(label: str, project: SyntheticProject) -> None:
    plan, actual = json.loads(project.get_cli_output("plan", "--json")), Counter[str]()
    with console.capture():
        for name in project.build_stages():
            for counts in project.store.read_metadata(name).usage.values():
                actual.update(counts)
    ratios = ", ".join(f"{name} {plan[name] / actual[name]:.2f} of {actual[name]:,}" for name in _USAGE_KEYS)
    print(f"  {label}: planned ÷ used: {ratios}", flush=True)


@click.command(help=__doc__)
@click.option("--seeds", type=int, multiple=True, default=(1, 2, 3, 4), help="The random seed of each corpus.")
def main(seeds: tuple[int, ...]) -> None:
    for seed in seeds:
        models = _PromptSensitiveModels(caption_error_rate=0.1, verifier_error_rate=0.05, judge_error_rate=0.05)
        with tempfile.TemporaryDirectory() as directory, ScriptedModelServer(models, record_requests=False) as server:
            project = SyntheticProject(Path(directory), server.url).with_stories(0)
            _render_corpus(project, seed)
            pilot = project.build_pilot((_CLIP_COUNT + _LONG_VIDEO_COUNT) // 10).read("videos")
            print(f"corpus {seed}: the pilot has {(pilot['duration_s'] >= _MIN_LONG_DURATION_S).sum()} long videos")
            _compare_plan_with_build("after the pilot", project)
            (prompt_directory := project.directory / "prompts/generator").mkdir(parents=True)
            built_in_prompt = (Settings.built_in_prompts[0] / "generator/propose.txt").read_text()
            (prompt_directory / "propose.txt").write_text(built_in_prompt.replace("for a quiz", "for a hard quiz"))
            project.raw_settings["prompts"] = "prompts"
            _compare_plan_with_build("after an edit of `propose`", project)


if __name__ == "__main__":
    main()
