"""The accuracy of independent classifiers that see only surface features of the options, before and after balancing.

The features and classifiers share no code with the balancing. Each row is scored by a model fitted on the other folds.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
from cuegate_assets.datasets.streaming.schemas import EXCLUSIONS, VerifiableAnswerFormat
from cuegate_assets.datasets.streaming.settings import StreamingSettings
from cuegate_assets.datasets.streaming.stages.guessable_rows import find_guessable_rows
from cuegate_assets.tables import verl

CLASSIFIERS = {
    "boosted trees": HistGradientBoostingClassifier(early_stopping=False, random_state=0),
    "shallow boosted trees": HistGradientBoostingClassifier(max_depth=3, early_stopping=False, random_state=0),
    "random forest": RandomForestClassifier(60, min_samples_leaf=10, random_state=0),
    "extra trees": ExtraTreesClassifier(60, min_samples_leaf=5, random_state=0),
    "logistic regression": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "neural network": make_pipeline(StandardScaler(), MLPClassifier((32,), tol=1e-3, random_state=0)),
}


def extract_features(stem: str, texts: Sequence[str]) -> Any:
    """Return one row per option: its position, length, commas and word overlaps, also relative to the other options."""
    stem_words, *word_sets = (set(re.findall(r"\w+", text.lower())) for text in (stem, *texts))
    rows = []
    for index, (text, words) in enumerate(zip(texts, word_sets, strict=True)):
        others = word_sets[:index] + word_sets[index + 1 :]
        jaccards = [len(words & other) / max(len(words | other), 1) for other in others]
        shared_count, stem_count, size = len(words & set().union(*others)), len(words & stem_words), max(len(words), 1)
        overlaps = [np.mean(jaccards), max(jaccards), shared_count / size, stem_count, stem_count / size]
        rows.append([len(text), len(text.split()), text.count(","), *overlaps])
    values = np.array(rows, float)
    ranks = (values[:, None] < values[None]).sum(axis=1)
    positions = [(index, len(texts)) for index in range(len(texts))]
    return np.hstack([positions, values, values - values.mean(axis=0), ranks])


def measure_accuracy(rows: pl.DataFrame, classifier: Any) -> float:
    """Return the out-of-fold accuracy of `classifier` on `rows`."""
    questions = rows.select("stem", "options", "ground_truth").rows()
    features = np.vstack([extract_features(stem, [o["text"] for o in options]) for stem, options, _ in questions])
    is_correct = np.array([option["label"] == answer for _, options, answer in questions for option in options])
    groups = np.repeat(np.arange(rows.height), rows["options"].list.len())
    scores = np.zeros(len(groups))
    for train, test in GroupKFold(5, shuffle=True, random_state=0).split(features, groups=groups):
        scores[test] = clone(classifier).fit(features[train], is_correct[train]).predict_proba(features[test])[:, 1]
    options = pl.DataFrame({"group": groups, "score": scores, "is_correct": is_correct})
    predictions = options.group_by("group").agg(pl.col("is_correct").get(pl.col("score").arg_max()))
    return float(predictions["is_correct"].to_numpy().mean())


def read_choice_rows(path: Path) -> pl.DataFrame:
    """Return as pool rows the questions of the verl table at `path` whose answer is one of their options."""
    rows = []
    texts = pl.read_parquet(path).select(
        verl.select_prompt_text().str.strip_prefix(verl.VIDEO_TAG), verl.select_ground_truth()
    )
    for index, (question, answer) in enumerate(texts.iter_rows()):
        if (parsed := parse_stem_and_options(question.replace("\\n", "\n"))).get_option_text(answer):
            ids = {"sample_id": compute_digest(index, question), "source_file": path.name, "source_row_id": index}
            rows.append(
                ids | {"stem": parsed.stem, "options": list(map(asdict, parsed.options)), "ground_truth": answer}
            )
    return pl.from_dicts(rows).with_columns(
        split=pl.lit("train"), response_format=pl.lit(VerifiableAnswerFormat.MULTIPLE_CHOICE.value)
    )


@click.command()
@click.argument("parquet", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--cap", default=StreamingSettings.model_fields["shortcut_cap"].default, show_default=True, help="shortcut_cap"
)
@click.option("--subset", "subsets", type=click.Choice(["all", "tuning", "held_out"]), multiple=True, default=["all"])
def main(parquet: Path, cap: float, subsets: Sequence[str]) -> None:
    """Balance the rows of PARQUET, or one half of them, and score each classifier."""
    all_rows = read_choice_rows(parquet)
    is_tuning = pl.Series([int(compute_digest(stem)[:8], 16) % 2 == 0 for stem in all_rows["stem"]])
    for subset in subsets:
        rows = all_rows if subset == "all" else all_rows.filter(is_tuning == (subset == "tuning"))
        started_s = time.process_time()
        guessable = find_guessable_rows(rows, EXCLUSIONS.build_frame([]), cap).kept
        cpu_s = time.process_time() - started_s
        balanced = rows.join(guessable, "sample_id", "anti", maintain_order="left")
        chance = (1 / balanced["options"].list.len().to_numpy()).mean()
        print(f"{subset}: {balanced.height:,} of {rows.height:,} rows kept in {cpu_s:.1f} s; chance is {chance:.3f}")
        with threadpool_limits(1):
            for name, classifier in CLASSIFIERS.items():
                print(
                    f"  {name}: {measure_accuracy(rows, classifier):.3f} -> "
                    f"{measure_accuracy(balanced, classifier):.3f}"
                )


if __name__ == "__main__":
    main()
