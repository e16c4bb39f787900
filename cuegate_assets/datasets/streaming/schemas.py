"""Row types and table declarations of the streaming dataset."""

from enum import StrEnum
from typing import Annotated, TypedDict

from cuegate_assets.pipeline.stage_directories import OutputFileHashRow
from cuegate_assets.tables.schema import Split, Table
from cuegate_assets.tables.verl import PromptMessage, VerlRewardSpec
from cuegate_assets.video.clips import QwenVideoArgument, SourceVideoSpans


class VerifiableAnswerFormat(StrEnum):
    """The response formats whose answers can be verified."""

    MULTIPLE_CHOICE = "Multiple Choice"
    BINARY = "Binary"
    COUNTING = "Counting"


SampleId = Annotated[str, "The split, and a hash of the video's content, the window, question and answer"]
RecordId = Annotated[str, "The file, the record's position in it and the question's position in the record"]
SourceFile = Annotated[str, "The annotation file"]
SourceRowId = Annotated[int, "The record's position in that file, from 0"]
ResponseFormatName = Annotated[str, "Multiple Choice, Binary or Counting"]
DataSource = Annotated[str, "Names the dataset to the reward"]
PrivacyRedacted = Annotated[bool, "Whether an e-mail address was replaced"]
GroundTruth = Annotated[str, "An option's label, Yes, No or an integer"]
CueText = Annotated[str | None, "When or where to look; null without a cue"]


class StoredAnswerOption(TypedDict):
    label: str
    text: str


class _SharedQuestionRowColumns(TypedDict):
    record_id: RecordId
    source_file: SourceFile
    source_row_id: SourceRowId
    source_place: Annotated[str, "The file and the line, as an editor counts lines"]
    select: Annotated[str, "The source's selection rule: all or pass_rate"]
    video: Annotated[str, "Path from the video root"]
    question: Annotated[str, "The question with its options"]
    stem: Annotated[str, "The question without its options"]
    options: Annotated[list[StoredAnswerOption], "Its options; empty if it has none that can be told apart"]
    response_format: ResponseFormatName
    data_source: DataSource
    privacy_redacted: PrivacyRedacted
    has_own_start: Annotated[bool | None, "Whether the record gives the window's start, which overrides `window_s`"]


class AnnotationRow(_SharedQuestionRowColumns):
    sample_id: Annotated[str, "An id from the video's path, which `verifiable_qa` replaces by one from its content"]
    split: Annotated[str | None, "The `split` setting of its file, if that has one. `verifiable_qa` assigns the split"]
    video_start: Annotated[float, "The window's start in seconds"]
    video_end: Annotated[float | None, "The query time in seconds; null for a question at its video's end"]
    answer: Annotated[str, "The answer as it was written"]
    ground_truth: Annotated[str | None, "The answer in its plain form, if it has one"]
    answered_later: Annotated[bool, "Whether the answer depends on what follows the question"]


class QuestionPoolRow(_SharedQuestionRowColumns):
    sample_id: SampleId
    split: Split
    video_start: Annotated[float, "The window's start in seconds"]
    video_end: Annotated[float, "The query time in seconds"]
    ground_truth: GroundTruth
    content: Annotated[str | None, "Hash of the video file; null if it is missing"]
    draw: Annotated[int, "A pilot takes the videos with the lowest draws"]


class StudentTeacherPassRateRow(TypedDict):
    record_id: RecordId
    sample_id: SampleId
    samples: Annotated[int, "Attempts by each model"]
    student: Annotated[int, "The student's right attempts"]
    teacher: Annotated[int, "The teacher's right attempts"]


class WindowDecodeCheckRow(TypedDict):
    sample_id: SampleId
    verdict: Annotated[str, "`ok`, or the reason to exclude the row"]
    detail: Annotated[str, "The evidence, in words"]
    source_end: Annotated[float | None, "The end with which a loader reads the source rightly; null if it needs a clip"]


class SampleIssueRow(TypedDict):
    sample_id: SampleId
    source_file: SourceFile
    source_row_id: SourceRowId
    reason: Annotated[str, "What was found"]
    detail: Annotated[str, "The evidence, in words"]


class CueRejection(TypedDict):
    cue: str | None
    reason: str


class CueRow(TypedDict):
    sample_id: SampleId
    cue_id: Annotated[str | None, "The row's id and a hash of its cue; null without a cue"]
    cue_text: CueText
    status: Annotated[str, "`accepted`, or why the row falls back to having no cue"]
    rejections: Annotated[list[CueRejection], "The attempts that were turned down"]


class WithAndWithoutCueTrialRow(TypedDict):
    sample_id: SampleId
    right_without: Annotated[bool, "Whether the answer was right without the cue"]
    right_with: Annotated[bool, "Whether it was right with the cue"]


class TrainingRow(TypedDict):
    sample_id: SampleId
    source_file: SourceFile
    source_row_id: SourceRowId
    prompt: Annotated[list[PromptMessage], "What the student is asked"]
    teacher_prompt: Annotated[list[PromptMessage], "The same with the cue in its wrapper"]
    raw_reference_prompt: Annotated[list[PromptMessage], "The same as `prompt`"]
    empty_reference_prompt: Annotated[list[PromptMessage], "The teacher's prompt with an empty cue"]
    videos: Annotated[
        list[QwenVideoArgument], "The window that every prompt shares: in the source, or in a clip to render"
    ]
    clip: Annotated[SourceVideoSpans, "The source's path from the video root, and the window in its seconds"]
    ground_truth: GroundTruth
    response_format: ResponseFormatName
    data_source: DataSource
    reward_model: Annotated[VerlRewardSpec, "The answer, where verl looks for it"]
    cue_text: CueText
    cue_available: Annotated[bool, "False when all four prompts are the student's"]
    privacy_redacted: PrivacyRedacted


ANNOTATIONS = Table("annotations", AnnotationRow, "One row is one question from the annotation files, with its window.")
VERIFIABLE_QA = Table("verifiable_qa", QuestionPoolRow, "One row is one question whose answer a reward can check.")
PASS_RATES = Table(
    "pass_rates",
    StudentTeacherPassRateRow,
    "One row is one question with both models' scores. It is empty unless a source has `select: pass_rate`.",
)
BASE_POOL = Table("base_pool", QuestionPoolRow, "One row is one selected, distinct question, with its split.")
STREAMING_DROPS = Table("streaming_drops", SampleIssueRow, "One row is one question that never reached the pool.")
PREFLIGHT = Table("preflight", WindowDecodeCheckRow, "One row is one pool row, with whether its window can be decoded.")
BENCHMARK_OVERLAPS = Table(
    "benchmark_overlaps", SampleIssueRow, "One row is one match of a pool row with a benchmark video."
)
KNOWN_ISSUES = Table("known_issues", SampleIssueRow, "One row is one flaw in a pool row's question or answer.")
EXCLUSIONS = Table("exclusions", SampleIssueRow, "One row is one reason to keep a pool row out of the tables.")
GUESSABLE_ROWS = Table("guessable_rows", SampleIssueRow, "One row is one training row that `balanced` leaves out.")
CUES = Table("cues", CueRow, "One row is one training row, with its cue or the reason that it has none.")
CUE_TRIALS = Table(
    "cue_trials", WithAndWithoutCueTrialRow, "One row is one sampled cue, tried on a model with no video."
)
TEACHER_TRIALS = Table(
    "teacher_trials", WithAndWithoutCueTrialRow, "One row is one sampled cue, tried on the teacher with the video."
)
LEGACY = Table("legacy", TrainingRow, "One row is one training row of the pool, excluded or not. For the archive.")
GRPO = Table("grpo", TrainingRow, "One row is one sound training row that asks for a direct answer, with no cue.")
CURRENT = Table(
    "current", TrainingRow, "One row is one training row with no exclusion, and its four prompts. Train on this."
)
BALANCED = Table(
    "balanced", TrainingRow, "One row is one row of `current` that is left once text-only shortcuts are balanced away."
)
VALIDATION = Table("validation", TrainingRow, "One row is one held-out row with no exclusion and no cue.")
REVIEW = Table(
    "streaming_review", OutputFileHashRow, "One row is one file of review/streaming, a page for reading the build."
)
RELEASE = Table("streaming_release", OutputFileHashRow, "One row is one file of release/streaming, ready to upload.")
