"""Running an evaluation: sending a build's rows to a model under each video condition, and scoring the replies."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.progress import log_info
from cuegate_assets.common.text import quote_excerpt
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.evaluation.controls import VIDEO_CONDITIONS
from cuegate_assets.evaluation.scores import Answer, MetricScore, compute_evaluation_metrics
from cuegate_assets.models.model_role import RoleModelClient
from cuegate_assets.models.readiness import validate_role_model_ready
from cuegate_assets.models.request import EvaluationReply, Failure, Form, Request
from cuegate_assets.models.role import Ask
from cuegate_assets.models.runtime import PipelineRunResources
from cuegate_assets.pipeline.evaluation_sample import EvaluationSample
from cuegate_assets.pipeline.freshness import FreshnessChecker, format_stale_stage_reasons
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.reward import parse_final_answer
from cuegate_assets.video.frames import Clip

EvaluationResults = dict[str, dict[str, dict[str, MetricScore]]]  # by dataset, then by video condition, then by metric
_PROMPTS_DIRECTORY = Path(__file__).parent / "prompts"
_EMPTY_REPLY_ADVICE = "The most frequent reply is empty, filtered or cut off: try --thinking or a higher --max-tokens."
_MIN_RECOMMENDED_VIDEOS = 10  # with fewer, the confidence intervals are uninformative


def evaluate_model(graph: StageGraph, model: ModelSettings, split: str = "validation") -> EvaluationResults:
    """Score `model` on each dataset that has rows in `split`.

    Replies go to a temporary cache, since a later checkpoint is often served under the same model name.
    """
    samples_by_dataset = _load_evaluation_samples(graph, split)
    with ExitStack() as exit_stack:
        cache_directory = exit_stack.enter_context(tempfile.TemporaryDirectory())
        settings = graph.settings.model_copy(
            update={"cache": Path(cache_directory), "models": {"solver": model}, "prompts": None}
        )
        runtime = exit_stack.enter_context(PipelineRunResources(settings))
        role = RoleModelClient("solver", settings, ["attempt"], _PROMPTS_DIRECTORY)
        validate_role_model_ready(
            role, {Form(max_frames=max(len(row.clip.times) for rows in samples_by_dataset.values() for row in rows))}
        )
        results: EvaluationResults = {dataset: {} for dataset in samples_by_dataset}
        for dataset, rows in samples_by_dataset.items():
            for condition, transform_clip in VIDEO_CONDITIONS.items():
                role.begin_step(runtime)
                replies = _request_evaluation_replies(role, rows, [transform_clip(row.clip) for row in rows])
                answers = [reply if isinstance(reply, Failure) else parse_final_answer(reply) for reply in replies]
                if condition == "video":  # without the video, declining to answer is reasonable
                    _log_if_most_replies_lack_answer(dataset, replies, answers)
                results[dataset][condition] = compute_evaluation_metrics(rows, answers)
        return results


def _log_if_most_replies_lack_answer(dataset: str, replies: Sequence[str | Failure], answers: Sequence[Answer]) -> None:
    """Log an example if most `replies` contain no answer, since the score then measures the reply format."""
    unanswered = [str(reply) for reply, answer in zip(replies, answers, strict=True) if answer is None]
    reply_count = sum(isinstance(reply, str) for reply in replies)
    if 2 * len(unanswered) > reply_count:
        ((example, _),) = Counter(unanswered).most_common(1)
        detail = f"For example: {quote_excerpt(example)}" if example else _EMPTY_REPLY_ADVICE
        log_info(
            f"{dataset}: {len(unanswered):,} of {reply_count:,} replies hold no answer and count as wrong. {detail}"
        )


def _load_evaluation_samples(graph: StageGraph, split: str) -> dict[str, list[EvaluationSample]]:
    built_datasets = [dataset for dataset in graph.datasets if graph.store.has_table(dataset.training_table)]
    for dataset in built_datasets:
        if stale := FreshnessChecker(graph).find_stale_stages(graph.stages[dataset.training_table]):
            log_info(f"The {dataset.name} rows are taken as they were last built. {format_stale_stage_reasons(stale)}.")
    samples_by_dataset = {
        dataset.name: rows
        for dataset in built_datasets
        if (rows := dataset.load_evaluation_samples(graph.store, split))
    }
    if not samples_by_dataset:
        raise UsageError(
            f"{graph.store.output} has no {split} rows. Set validation_fraction above 0, and run `cuegate run`."
        )
    for dataset in built_datasets:
        rows = samples_by_dataset.get(dataset.name, [])
        video_count = len({row.clip.content for row in rows})
        advice = (
            ""
            if video_count >= _MIN_RECOMMENDED_VIDEOS or split == "train"
            else " A higher validation_fraction gives more."
        )
        log_info(f"{dataset.name}: {len(rows):,} {split} rows to score, from {video_count:,} videos.{advice}")
    return samples_by_dataset


def _request_evaluation_replies(
    role: RoleModelClient, rows: Sequence[EvaluationSample], clips: Sequence[Clip | None]
) -> list[str | Failure]:
    """Return the reply to each row, shown with its entry of `clips`. Rows that share a clip share its decoding."""
    indices_by_clip: dict[Clip | None, list[int]] = {}
    for index, clip in enumerate(clips):
        indices_by_clip.setdefault(clip, []).append(index)
    replies: dict[int, str | Failure] = {}

    async def request_sample_reply(ask: Ask, index: int) -> None:
        row = rows[index]
        reply = await ask(Request("attempt", EvaluationReply, {"question": row.question}, max_tokens=row.max_tokens))
        replies[index] = reply if isinstance(reply, Failure) else reply.text

    async def request_clip_replies(ask: Ask, clip: Clip) -> None:
        await asyncio.gather(*(request_sample_reply(ask, index) for index in indices_by_clip[clip]))

    role.map(request_sample_reply, indices_by_clip.get(None, []))
    role.map(request_clip_replies, [clip for clip in indices_by_clip if clip], lambda clip: clip)
    return [replies[index] for index in range(len(rows))]
