"""Evaluation samples and per-hop scoring. Path totals are distinct, so an answer identifies every branch taken."""

import functools
from collections.abc import Iterator

from cuegate_assets.datasets.multihop.migrations.stored_tables import scan_questions_in_current_schema
from cuegate_assets.datasets.multihop.questions.arithmetic import (
    LETTERS,
    compute_totals_for_all_branch_paths,
    enumerate_branch_combinations,
)
from cuegate_assets.datasets.multihop.questions.composition import get_branch_values
from cuegate_assets.datasets.multihop.schemas import KEEPERS, MultihopQuestionRow
from cuegate_assets.datasets.multihop.settings import MultihopSettings
from cuegate_assets.pipeline.evaluation_sample import EvaluationSample
from cuegate_assets.tables import verl
from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.clips import build_training_clip

_MAX_REPLY_TOKENS = 4096


def score_hops_from_final_answer(row: MultihopQuestionRow, answer: str | None) -> Iterator[tuple[str, bool]]:
    """Yield whether `answer` matches no path's total and, if it matches one, whether each hop is correct."""
    hops = row["hops"]
    path_by_total = dict(
        zip(
            map(str, compute_totals_for_all_branch_paths(row["expression"], get_branch_values(hops))),
            enumerate_branch_combinations(len(hops)),
            strict=True,
        )
    )
    yield "totals on no path", answer is not None and answer not in path_by_total
    if answer not in path_by_total:
        return
    predicted_path = path_by_total[answer]
    for hop, prediction in zip(hops, predicted_path, strict=True):
        router_index = LETTERS.index(hop["routed_by"]) if hop["routed_by"] else None
        if router_index is None or predicted_path[router_index] == hops[router_index]["holds"]:
            yield f"{hop['kind']} hops", prediction == hop["holds"]
        else:  # a wrong prediction for the router selected the other condition
            yield f"{hop['other_kind']} hops", prediction == hop["other_holds"]


def build_evaluation_samples(multihop: MultihopSettings, store: TableStore, split: str) -> list[EvaluationSample]:
    """Return an evaluation sample for each keeper in `split`."""
    content_hashes = dict(store.read("videos", "video", "content").iter_rows())
    return [
        EvaluationSample(
            question=row["prompt"][0]["content"].removeprefix(verl.VIDEO_TAG),
            answer=str(row["answer"]),
            clip=build_training_clip(
                multihop.videos, content_hashes[row["clip"]["source"]], row["clip"], multihop.policy
            ),
            max_tokens=_MAX_REPLY_TOKENS,
            score_parts=functools.partial(score_hops_from_final_answer, row),
            pair_id=row["pair_id"],
        )
        for row in KEEPERS.iter_rows(scan_questions_in_current_schema(store, KEEPERS).filter(split=split).collect())
    ]
