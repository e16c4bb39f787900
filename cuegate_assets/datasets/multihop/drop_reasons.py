"""The drop reasons of the multi-hop stages. A failed request has a `FailureReason` instead."""

from enum import StrEnum, auto

from cuegate_assets.datasets.reason_descriptions import SHARED_MEANINGS


class MultihopDropReason(StrEnum):
    # videos
    UNREADABLE = auto()
    LOW_RESOLUTION = auto()
    BENCHMARK_OVERLAP = auto()
    COPY = auto()
    # video_splits and keepers
    IN_BOTH_SPLITS = auto()
    # passages
    TOO_SHORT = auto()
    # scenes
    AMBIGUOUS_SCENE = auto()
    RELATIVE_TIME = auto()
    # facts
    TOO_FEW_SCENES = auto()
    NO_FACTS = auto()
    BAD_TWIN = auto()
    NEGATED = auto()
    REPEATED_FACT = auto()
    SELF_ANSWERING_SCENE = auto()
    UNSUPPORTED = auto()
    GUESSABLE = auto()
    # scene_checks and pixel_checks
    SCENE_NOT_CONFIRMED = auto()
    NOT_VISIBLE = auto()
    NOT_CONFIRMED = auto()
    # candidates
    NO_CANDIDATES = auto()
    # judge_verdicts; the first five are the published recipe's codes
    WRONG_BRANCH = auto()
    ANSWER_MISMATCH = auto()
    NOT_STATED = auto()
    UNFAITHFUL_QUOTE = auto()
    ATTACHMENT_ERROR = auto()
    REJECTED_BY_REVIEWER = auto()
    SURPLUS = auto()
    # solver_trials
    TOO_EASY = auto()
    # caption_probes, and captions_1080p when it reads a release
    NO_CAPTION = auto()


JUDGE_DROP_REASONS = (
    MultihopDropReason.WRONG_BRANCH,
    MultihopDropReason.ANSWER_MISMATCH,
    MultihopDropReason.NOT_STATED,
    MultihopDropReason.UNFAITHFUL_QUOTE,
    MultihopDropReason.ATTACHMENT_ERROR,
)
REASON_DESCRIPTIONS: dict[str, str] = SHARED_MEANINGS | {
    MultihopDropReason.LOW_RESOLUTION: "The video is smaller than the settings allow",
    MultihopDropReason.COPY: "Another video has the same footage",
    MultihopDropReason.IN_BOTH_SPLITS: "The video shares its source with a video of the other split, or of both",
    MultihopDropReason.TOO_SHORT: "The stretch of video has too few shots for a question",
    MultihopDropReason.AMBIGUOUS_SCENE: (
        "The scene's name does not fit it, or also fits a place where the fact does not hold"
    ),
    MultihopDropReason.RELATIVE_TIME: (
        "It uses words such as 'again' or 'the opening shot', which reordering would make false"
    ),
    MultihopDropReason.TOO_FEW_SCENES: "The stretch of video has too few distinct scenes for a question",
    MultihopDropReason.NO_FACTS: "No fact was found for it",
    MultihopDropReason.BAD_TWIN: "The false version of the fact could be true too, or its grammar gives it away",
    MultihopDropReason.NEGATED: "The fact is worded as a denial",
    MultihopDropReason.REPEATED_FACT: "Another fact about the scene says the same",
    MultihopDropReason.SELF_ANSWERING_SCENE: "The fact's own wording, or its scene's name, gives the answer",
    MultihopDropReason.UNSUPPORTED: "The caption does not state the fact",
    MultihopDropReason.GUESSABLE: "A model guessed the fact without the video",
    MultihopDropReason.SCENE_NOT_CONFIRMED: "The fact's scene was not recognised in the frames",
    MultihopDropReason.NOT_VISIBLE: "Training would show too few frames of it",
    MultihopDropReason.NOT_CONFIRMED: "A model that looked at the frames did not see it, or was unsure",
    MultihopDropReason.NO_CANDIDATES: "The confirmed facts and scenes of the stretch make no question",
    MultihopDropReason.WRONG_BRANCH: "A second model, reading the captions, held a fact's false version to be true",
    MultihopDropReason.ANSWER_MISMATCH: "The answer is not the total that the conditions give",
    MultihopDropReason.NOT_STATED: "A second model did not find one of its facts in the captions",
    MultihopDropReason.UNFAITHFUL_QUOTE: "The quoted evidence is not in the caption",
    MultihopDropReason.ATTACHMENT_ERROR: "The captions give the detail to another thing",
    MultihopDropReason.SURPLUS: "The question is sound, but was not needed",
    MultihopDropReason.TOO_EASY: "A model already answers it every time",
    MultihopDropReason.NO_CAPTION: "There is no caption for that moment",
}
