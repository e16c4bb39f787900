"""Benchmark of the requests and tokens per keeper, by task. A simulation: real prompts, scripted replies.

Text is counted with SmolLM3's tokenizer, and a pair of frames as one token per 32×32 pixels. A prompt's reusable
fraction is what a prefix cache of 16-token blocks would hold from the task's earlier requests, without eviction.
"""

import io
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import click
from PIL import Image
from transformers import AutoTokenizer

from cuegate_assets.video.frame_conversion import PATCH_GRID_PIXELS
from cuegate_assets_tests.support.project import SyntheticProject
from cuegate_assets_tests.support.scripted_models import (
    ScriptedModels,
    extract_request_jpegs,
    get_request_prompt,
    identify_task,
)
from cuegate_assets_tests.support.server import ScriptedModelServer
from cuegate_assets_tests.support.stories import render_story

_VIDEO_COUNT, _SEGMENTS_PER_VIDEO, _CACHE_BLOCK_TOKENS = 6, 30, 16


class _TokenCountingScript:
    """Wraps the mock server's script, and counts the requests and tokens of each task."""

    def __init__(self, script: ScriptedModels) -> None:
        self._script, self._tokenizer = script, AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B")
        self._cached_prefix_hashes: set[int] = set()
        self.by_task: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def _tokenize_request(self, body: dict[str, Any]) -> list[int]:
        jpegs, tokens = extract_request_jpegs(body), []
        for pair in zip(jpegs[::2], jpegs[1::2], strict=True):
            width, height = Image.open(io.BytesIO(pair[0])).size
            # A server hashes a video as a whole, so videos with only their first frames in common share no prefix.
            tokens += [hash(tuple(jpegs))] * (width * height // PATCH_GRID_PIXELS**2)
        return tokens + self._tokenizer.encode(get_request_prompt(body))

    def __call__(self, body: dict[str, Any]) -> str:
        task, tokens, reply = identify_task(body), self._tokenize_request(body), self._script(body)
        counts, prefix_hash = self.by_task[task], hash(task)
        counts.update(requests=1, prompt=len(tokens), output=len(self._tokenizer.encode(reply)))
        for end in range(_CACHE_BLOCK_TOKENS, len(tokens), _CACHE_BLOCK_TOKENS):
            prefix_hash = hash((prefix_hash, *tokens[end - _CACHE_BLOCK_TOKENS : end]))
            counts["reusable"] += _CACHE_BLOCK_TOKENS * (prefix_hash in self._cached_prefix_hashes)
            self._cached_prefix_hashes.add(prefix_hash)
        return reply


def _print_usage_report(label: str, project: SyntheticProject, server: ScriptedModelServer) -> None:
    shutil.rmtree(project.store.output, ignore_errors=True)
    server.script = counter = _TokenCountingScript(
        ScriptedModels(caption_error_rate=0.1, verifier_error_rate=0.05, judge_error_rate=0.05)
    )
    project.build_stages("keepers")
    question_count = project.read_table("keepers").filter(variant="source").height
    print(f"{label}: {question_count / _VIDEO_COUNT:.1f} questions a video. For each:")
    for task, counts in [*counter.by_task.items(), ("all", sum(counter.by_task.values(), Counter()))]:
        print(
            f"  {task:8}{counts['requests'] / question_count:6.1f} requests"
            f"{counts['prompt'] / question_count:9,.0f} prompt tokens, "
            f"{counts['reusable'] / counts['prompt']:4.0%} reusable"
            f"{counts['output'] / question_count:7,.0f} output tokens"
        )
    uncached = {
        task: (counts["prompt"] - counts["reusable"]) / question_count for task, counts in counter.by_task.items()
    }
    caption_tokens = uncached.pop("caption")
    print(f"  no cache saves {caption_tokens:,.0f} prompt tokens of captions, and {sum(uncached.values()):,.0f} others")


@click.command(help=__doc__)
def main() -> None:
    with tempfile.TemporaryDirectory() as directory, ScriptedModelServer(record_requests=False) as server:
        project = SyntheticProject(Path(directory), server.url).with_stories(0)
        for story in range(_VIDEO_COUNT):
            render_story(Path(directory) / f"stories/story{story}.mp4", story, _SEGMENTS_PER_VIDEO, (1920, 1080))
        _print_usage_report("the defaults", project, server)


if __name__ == "__main__":
    main()
