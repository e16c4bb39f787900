"""Reason codes for streaming rows that are dropped, flagged or excluded, and their descriptions."""

from enum import StrEnum, auto

from cuegate_assets.datasets.reason_descriptions import SHARED_MEANINGS


class StreamingDropReason(StrEnum):
    """Why a record is dropped before `base_pool`."""

    MALFORMED_RECORD = auto()
    UNSAFE_PATH = auto()
    UNVERIFIABLE_FORMAT = auto()
    UNPARSED_ANSWER = auto()
    ANSWER_AFTER_QUESTION = auto()
    BAD_WINDOW = auto()
    VIDEO_TOO_LONG = auto()
    MEDIA_TAG = auto()
    IN_BOTH_SPLITS = auto()
    TEACHER_BELOW_STUDENT = auto()
    BOTH_PERFECT = auto()
    DUPLICATE = auto()
    REJECTED_BY_REVIEWER = auto()


class QuestionIssue(StrEnum):
    """A defect in the question as it was annotated."""

    MISSING_OPTIONS = auto()
    ANSWER_NOT_IN_OPTIONS = auto()
    REPEATED_ANSWER = auto()
    IRREGULAR_LABELS = auto()
    GUESSABLE = auto()
    CONFLICTING_ANSWERS = auto()
    DISTANT_PAST = auto()
    TIME_AFTER_QUESTION = auto()
    AMBIGUOUS_TIME = auto()
    FOLLOW_UP = auto()


class ExclusionReason(StrEnum):
    """Why a pool row is excluded from training and validation."""

    MISSING_VIDEO = auto()
    UNREADABLE = auto()
    QUERY_PAST_END = auto()
    BENCHMARK_OVERLAP = auto()
    SHARES_TRAINING_VIDEO = auto()
    UNANSWERABLE = auto()
    CONFLICTING_ANSWERS = auto()
    DISTANT_PAST = auto()
    TIME_AFTER_QUESTION = auto()
    AMBIGUOUS_TIME = auto()
    FOLLOW_UP = auto()


class CueStatus(StrEnum):
    """Whether a training row has a cue, or why not."""

    ACCEPTED = auto()
    REJECTED = auto()
    REJECTED_BY_REVIEWER = auto()
    WINDOW_EXCLUDED = auto()
    OPTIONS_NOT_SEPARATED = auto()
    NOTHING_TO_POINT_AT = auto()
    EVIDENCE_NOT_IN_WINDOW = auto()


REASON_DESCRIPTIONS: dict[str, str] = SHARED_MEANINGS | {
    StreamingDropReason.MALFORMED_RECORD: "A field of the record is missing or wrong",
    StreamingDropReason.UNSAFE_PATH: "The video's path is a URL, or leads out of the video folder",
    StreamingDropReason.UNVERIFIABLE_FORMAT: (
        "The answer is not an option, Yes, No or a count, so no rule can score a reply"
    ),
    StreamingDropReason.UNPARSED_ANSWER: "The answer names no single option or value",
    StreamingDropReason.ANSWER_AFTER_QUESTION: "The answer depends on what happens after the question",
    StreamingDropReason.BAD_WINDOW: "The question's stretch of video is reversed or starts before zero",
    StreamingDropReason.VIDEO_TOO_LONG: "The question has no time, and its whole video is too long to show",
    StreamingDropReason.MEDIA_TAG: "The question holds a media tag such as <image>, or a chat template's control token",
    StreamingDropReason.IN_BOTH_SPLITS: "The video shares its source with both a training and a validation video",
    StreamingDropReason.TEACHER_BELOW_STUDENT: "The teacher model answers it less often than the student does",
    StreamingDropReason.BOTH_PERFECT: "Teacher and student both answer it every time",
    StreamingDropReason.DUPLICATE: "An earlier record asks the same",
    StreamingDropReason.REJECTED_BY_REVIEWER: "A reviewer marked it wrong",
    QuestionIssue.MISSING_OPTIONS: "The answer is a letter, but the question has no options",
    QuestionIssue.ANSWER_NOT_IN_OPTIONS: "The answer's letter names no single option",
    QuestionIssue.REPEATED_ANSWER: "The right option stands twice",
    QuestionIssue.IRREGULAR_LABELS: "The options are not lettered A, B, C in order",
    QuestionIssue.GUESSABLE: "The answer can be guessed from the text, so `balanced` leaves the row out",
    ExclusionReason.CONFLICTING_ANSWERS: "Another record gives the same question another answer",
    ExclusionReason.MISSING_VIDEO: "The video is not in the video folder",
    ExclusionReason.QUERY_PAST_END: "The question is asked after the video has ended",
    ExclusionReason.SHARES_TRAINING_VIDEO: "It is held out, but its source video is also in training",
    ExclusionReason.UNANSWERABLE: "Its options are missing, or do not single out the answer",
    ExclusionReason.DISTANT_PAST: "It needs the video from its start, which is too long for a frame every 4 s",
    ExclusionReason.TIME_AFTER_QUESTION: "It names a time that comes after the question is asked",
    ExclusionReason.AMBIGUOUS_TIME: 'Its time, or "the start", may refer to the source or to the record\'s own window',
    ExclusionReason.FOLLOW_UP: "It refers to an earlier question, which its prompt does not contain",
    CueStatus.ACCEPTED: "The row has a cue",
    CueStatus.REJECTED: "Every cue that was written might have given the answer away, or was malformed",
    CueStatus.WINDOW_EXCLUDED: "No cue was written, since the row's video cannot be used",
    CueStatus.OPTIONS_NOT_SEPARATED: "No cue was written, since the options could not be hidden from its writer",
    CueStatus.NOTHING_TO_POINT_AT: "No cue was written, since both a time and a place could give the answer away",
    CueStatus.EVIDENCE_NOT_IN_WINDOW: "The cue writer found no evidence in the window, so `balanced` omits the row",
}
