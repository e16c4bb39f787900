"""Text-only classifiers for multiple-choice questions. All predictions are out of fold.

scikit-learn is imported lazily, since the import takes a second and most commands fit no model.
"""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.text import split_casefolded_words
from cuegate_assets.datasets.streaming.questions.option_parser import ParsedQuestion

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
_FOLD_COUNT = 5
_CORRECTION_ROUNDS = 2
_CORRECTION_EXPONENT = 1.5
_INVERSE_TEMPERATURES = np.linspace(0, 2, 21)  # the search grid for calibrating a classifier's scores


class MultipleChoiceQuestion(NamedTuple):
    id: str
    parsed: ParsedQuestion
    answer: str  # the label of exactly one option


def _compute_option_word_overlaps(question: ParsedQuestion) -> Iterator[tuple[float, ...]]:
    """Yield each option's overlaps with the other options and the stem, counting common and rare words alike."""
    stem_words, word_sets = (
        set(split_casefolded_words(question.stem)),
        [set(split_casefolded_words(option.text)) for option in question.options],
    )
    option_counts = Counter(word for word_set in word_sets for word in word_set)
    for word_set in word_sets:
        other_sets = (other for other in word_sets if other is not word_set)
        jaccards = [len(word_set & other) / (len(word_set | other) or 1) for other in other_sets]
        shared_count, size = sum(option_counts[word] > 1 for word in word_set), len(word_set) or 1
        yield fmean(jaccards), max(jaccards), shared_count / size, len(word_set & stem_words) / size


class _AnswerOptionTextFeatures:
    """Text-only features of all options of `questions`. Arrays have a row per option, grouped by question."""

    def __init__(self, questions: Sequence[MultipleChoiceQuestion]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.option_counts = np.array([len(question.parsed.options) for question in questions])
        self.start_indices = np.cumsum(self.option_counts) - self.option_counts
        self.question_indices = np.repeat(np.arange(len(questions)), self.option_counts)
        self.is_correct = np.array(
            [option.label == question.answer for question in questions for option in question.parsed.options]
        )
        self.fold_indices = np.array(
            [int(compute_digest("fold", question.id)[:8], 16) % _FOLD_COUNT for question in questions]
        )[self.question_indices]
        texts = [option.text for question in questions for option in question.parsed.options]
        # The token "_" is appended to every text, so that the vocabulary is never empty.
        vectorizer = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True, min_df=2)
        self.tfidf = vectorizer.fit_transform(f"{text} _" for text in texts)
        stems = vectorizer.transform(question.parsed.stem for question in questions)[self.question_indices]
        self.dense_features = self._compute_dense_features(
            texts,
            stems,
            np.array([row for question in questions for row in _compute_option_word_overlaps(question.parsed)]),
        )

    def sum_per_question(self, values: FloatArray) -> FloatArray:
        """Return for each option the sum of `values` over its question's options."""
        return np.asarray(np.add.reduceat(values, self.start_indices)[self.question_indices])

    def compute_max_per_question(self, values: FloatArray) -> FloatArray:
        """Return for each option the maximum of `values` over its question's options."""
        return np.asarray(np.maximum.reduceat(values, self.start_indices)[self.question_indices])

    def compute_relative_features(self, values: FloatArray) -> list[FloatArray]:
        """Return `values`, their distances from the question's mean, maximum and minimum, and an is-maximum flag."""
        above_mean = values - self.sum_per_question(values) / self.option_counts[self.question_indices]
        below_max, above_min = (
            self.compute_max_per_question(values) - values,
            values + self.compute_max_per_question(-values),
        )
        return [values, above_mean, below_max, above_min, (below_max == 0).astype(float)]

    def _compute_dense_features(self, texts: list[str], stems: Any, overlaps: FloatArray) -> FloatArray:
        """Return each option's length, its similarity to the other options and the stem, and its one-hot index."""
        from scipy import sparse

        grouping = sparse.csr_matrix((np.ones(len(texts)), (self.question_indices, np.arange(len(texts)))))
        other_options = grouping.T @ (grouping @ self.tfidf) - self.tfidf
        option_count = self.option_counts[self.question_indices]
        option_index = np.arange(len(texts)) - self.start_indices[self.question_indices]
        features = (
            np.log1p([len(text) for text in texts]),
            np.log1p([len(text.split()) for text in texts]),
            np.array([text.count(",") for text in texts], float),
            np.asarray(self.tfidf.multiply(other_options).sum(axis=1)).ravel() / (option_count - 1),
            np.asarray(self.tfidf.multiply(stems).sum(axis=1)).ravel(),
            *overlaps.T,
        )
        one_hot_indices = [option_index == index for index in range(5)]
        columns = [column for feature in features for column in self.compute_relative_features(feature)]
        return np.column_stack([*columns, *one_hot_indices, 1 / option_count])

    def compute_out_of_fold_predictions(
        self, classifier: Any, inputs: Any, method: str, **fit_params: Any
    ) -> FloatArray:
        """Return each option's prediction from `classifier`, fitted on the other folds."""
        from sklearn.model_selection import PredefinedSplit, cross_val_predict

        folds = PredefinedSplit(self.fold_indices)
        return np.asarray(
            cross_val_predict(classifier, inputs, self.is_correct, cv=folds, method=method, params=fit_params)
        )

    def calibrate_correct_option_probability(self, scores: FloatArray, question_weights: FloatArray) -> FloatArray:
        """Return the softmax probability of each correct option, at the temperature with the highest likelihood."""
        exponentials = (
            np.exp(beta * (scores - self.compute_max_per_question(scores))) for beta in _INVERSE_TEMPERATURES
        )
        candidates = ((values / self.sum_per_question(values))[self.is_correct] for values in exponentials)
        return np.asarray(max(candidates, key=lambda probabilities: np.log(probabilities + 1e-9) @ question_weights))

    def is_top_option_correct(self, scores: FloatArray) -> BoolArray:
        """Return for each question whether the first option with the maximum of `scores` is correct."""
        top_indices = np.where(scores == self.compute_max_per_question(scores), np.arange(len(scores)), len(scores))
        return np.asarray(self.is_correct[np.minimum.reduceat(top_indices, self.start_indices)])

    def predict_regression_scores(self) -> FloatArray:
        """Return each option's out-of-fold decision value from a logistic regression."""
        from scipy import sparse
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        inputs = sparse.hstack([self.tfidf, StandardScaler().fit_transform(self.dense_features) / 2], format="csr")
        # The dual solver's iteration count does not grow with the row count, unlike the primal solver's.
        classifier = LogisticRegression(C=2, solver="liblinear", dual=True, tol=1, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # ranking needs no convergence
            return self.compute_out_of_fold_predictions(classifier, inputs, "decision_function")


def _rescale_keep_ratios_to_count(ratios: FloatArray, kept_count: float) -> FloatArray:
    """Return the smallest multiple of `ratios` that sums to `kept_count` when each is clipped to 1."""
    descending = np.sort(ratios)[::-1]
    # One factor for each possible number of clipped ratios. A wrong number gives a factor that is too small.
    factors = (kept_count - np.arange(len(ratios))) / descending[::-1].cumsum()[::-1]
    return np.asarray(ratios * factors.max())


def estimate_keep_probabilities(questions: Sequence[MultipleChoiceQuestion], shortcut_cap: float) -> FloatArray:
    """Return for each question the probability with which to keep it, so that the kept ones have no text shortcut.

    It starts at (`shortcut_cap` × chance ÷ p)², where p is the probability that a regression and boosted trees give the
    correct option. Subsampling by one estimate leaves the shortcuts that it missed, and inverts those that it
    overestimated. So each correction round fits new trees to the questions as weighted so far, and divides by the
    remaining advantage. A round changes which questions are kept, and not how many.
    """
    from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

    options = _AnswerOptionTextFeatures(questions)
    regression_scores = options.predict_regression_scores()
    inputs = np.column_stack([options.dense_features, *options.compute_relative_features(regression_scores)])

    def predict_log_odds(classifier: Any, weights: FloatArray | None = None) -> FloatArray:
        sample_weight = None if weights is None else weights[options.question_indices]
        predictions = options.compute_out_of_fold_predictions(
            classifier, inputs, "predict_proba", sample_weight=sample_weight
        )
        probabilities = predictions[:, 1].clip(0.02, 0.98)
        return np.asarray(np.log(probabilities / (1 - probabilities)))

    def compute_likelihood_over_chance(scores: FloatArray, weights: FloatArray) -> FloatArray:
        return np.asarray(
            options.option_counts * options.calibrate_correct_option_probability(scores, weights).clip(1e-9)
        )

    with threadpool_limits(1):  # under CPU contention, thread synchronization makes fitting ten times slower
        weights = np.ones(len(questions))
        boosted = HistGradientBoostingClassifier(max_iter=80, max_leaf_nodes=12, early_stopping=False, random_state=0)
        ratios = (
            shortcut_cap / compute_likelihood_over_chance((predict_log_odds(boosted) + regression_scores) / 2, weights)
        ) ** 2
        kept_count = ratios.clip(max=1).sum()
        for round_index in range(_CORRECTION_ROUNDS):
            weights = ratios.clip(max=1)
            # The depth limit keeps the time linear in the number of rows.
            trees = ExtraTreesClassifier(30, max_depth=14, min_samples_leaf=5, random_state=round_index)
            ratios /= compute_likelihood_over_chance(predict_log_odds(trees, weights), weights) ** _CORRECTION_EXPONENT
            ratios = _rescale_keep_ratios_to_count(ratios, kept_count)
    return np.asarray(ratios.clip(max=1))


def evaluate_text_only_forest(questions: Sequence[MultipleChoiceQuestion]) -> BoolArray:
    """Return for each question whether a random forest answers it correctly.

    The forest uses the dense features and naive Bayes word scores, so it differs from the classifiers that subsample.
    """
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.naive_bayes import MultinomialNB

    options = _AnswerOptionTextFeatures(questions)
    word_scores = options.compute_out_of_fold_predictions(
        MultinomialNB(alpha=0.5), options.tfidf, "predict_log_proba"
    ) @ [-1, 1]
    inputs = np.column_stack([options.dense_features, *options.compute_relative_features(word_scores)])
    forest = RandomForestClassifier(30, min_samples_leaf=20, max_samples=0.3, random_state=0)
    return options.is_top_option_correct(options.compute_out_of_fold_predictions(forest, inputs, "predict_proba")[:, 1])
