"""Conversion of streaming rows to samples for `cuegate evaluate`."""

from cuegate_assets.datasets.streaming.questions.prompt_suffixes import DIRECT_ANSWER_INSTRUCTIONS
from cuegate_assets.datasets.streaming.schemas import BASE_POOL, QuestionPoolRow
from cuegate_assets.datasets.streaming.settings import StreamingSettings
from cuegate_assets.datasets.streaming.stages.windows import build_window_clip
from cuegate_assets.pipeline.evaluation_sample import EvaluationSample
from cuegate_assets.tables.store import TableStore

_MAX_REPLY_TOKENS = 512


def build_evaluation_samples(streaming: StreamingSettings, store: TableStore, split: str) -> list[EvaluationSample]:
    """Return the samples of `split`. Each requests a direct answer, so that phrasing does not affect the score."""

    def build_evaluation_sample(row: QuestionPoolRow) -> EvaluationSample:
        return EvaluationSample(
            question=row["question"] + DIRECT_ANSWER_INSTRUCTIONS[row["response_format"]],
            answer=row["ground_truth"],
            clip=build_window_clip(streaming.video_root, row, streaming.policy),
            max_tokens=_MAX_REPLY_TOKENS,
            score_parts=lambda answer: [(f"{row['response_format']} rows", answer == row["ground_truth"])],
        )

    sample_ids = store.read("validation" if split == "validation" else "current", "sample_id")
    pool = store.read("base_pool").join(sample_ids, "sample_id", "semi", maintain_order="left")
    return [build_evaluation_sample(row) for row in BASE_POOL.iter_rows(pool.drop_nulls("content"))]
