"""Row types and table declarations of the multi-hop dataset."""

from typing import Annotated

from typing_extensions import TypedDict  # pydantic cannot validate typing.TypedDict on Python 3.11

from cuegate_assets.pipeline.stage_directories import OutputFileHashRow
from cuegate_assets.tables.outcome import DropRow
from cuegate_assets.tables.schema import Split, Table
from cuegate_assets.tables.verl import PromptMessage, VerlRewardSpec
from cuegate_assets.video.clips import QwenVideoArgument, SourceVideoSpans, TimeSpan

VideoId = Annotated[str, "The video's id"]
PassageId = Annotated[str, "The video's id and the passage's position"]
SceneId = Annotated[str, "The id of the segment that the scene was named at"]
StoryRank = Annotated[float, "Where a model with no video puts the scene in the story: 0 is first and 1 last"]
SOURCE, EDIT = "source", "edit"  # the `variant` values of a pair's two rows


class VideoRow(TypedDict):
    video_id: Annotated[str, "`v-` and the start of the file's hash"]
    video: Annotated[str, "Path from the video folder"]
    content: Annotated[str, "Hash of the file"]
    width: Annotated[int, "Stored width in pixels"]
    height: Annotated[int, "Stored height in pixels"]
    duration_s: Annotated[float, "Length in seconds"]
    cuts: Annotated[list[float], "The times of its hard cuts"]
    is_plain: Annotated[bool, "Whether a trainer's loader gets the right frames from the file itself"]
    draw: Annotated[int, "A pilot takes the videos with the lowest draws"]


class VideoSplitRow(TypedDict):
    video_id: VideoId
    split: Split
    why: Annotated[str, "What put it on that side"]


class CaptioningSetupMetadata(TypedDict):
    model: str
    max_pixels: int
    fps: float
    max_frames: int


class CaptionRow(TypedDict):
    segment_id: Annotated[str, "The video's id and the segment's position"]
    video_id: VideoId
    start: Annotated[float, "Start in seconds"]
    end: Annotated[float, "End in seconds"]
    caption: Annotated[str, "What the captioner saw"]
    _caption_meta: Annotated[CaptioningSetupMetadata, "Which model saw which frames"]


class PassageRow(TypedDict):
    passage_id: PassageId
    video_id: VideoId
    start: Annotated[float, "Start in seconds"]
    end: Annotated[float, "End in seconds; just before the next passage's first picture"]
    first_segment: Annotated[int, "The position of its first segment among the video's captions"]
    edges: Annotated[list[float], "Where each of its segments starts, and where the last one ends"]
    cuts: Annotated[list[float], "The edges that are hard cuts. Any other may be seconds away from a scene's own"]


class SceneNameWithSpans(TypedDict):
    name: str
    places: list[TimeSpan]  # every span of the passage that the name matches


class SceneRow(TypedDict):
    scene_id: SceneId
    passage_id: PassageId
    video_id: VideoId
    start: Annotated[float, "The start of its own run of segments"]
    end: Annotated[float, "The end of that run"]
    quote: Annotated[str, "The first sentence of its caption"]
    namings: Annotated[list[SceneNameWithSpans], "Its name and a spare one, each with the places that it fits"]
    story_rank: StoryRank


class CheckedSceneRow(TypedDict):
    scene_id: SceneId
    passage_id: PassageId
    video_id: VideoId
    start: Annotated[float, "The start of its own run of segments"]
    end: Annotated[float, "The end of that run"]
    quote: Annotated[str, "The first sentence of its caption"]
    name: Annotated[str, "The name that the verifier saw there"]
    places: Annotated[list[TimeSpan], "Every stretch that the name fits, by the captions or by the pixels"]
    story_rank: StoryRank


class CaptionEvidence(TypedDict):
    start: float
    end: float
    quote: str


class FactRow(TypedDict):
    fact_id: Annotated[str, "The video's id, and a hash of the fact's wording, values and evidence"]
    origin: Annotated[str, "The scene's id and the fact's position among those proposed for it. It seeds the draws"]
    video_id: VideoId
    passage_id: PassageId
    scene_id: SceneId
    family: Annotated[str, "Its kind of hop"]
    scene: Annotated[str, "The scene's name"]
    statement: Annotated[str, "The wording of both twins, with ___ where they differ"]
    true_value: Annotated[str, "What fills the gap, according to the caption"]
    false_value: Annotated[str, "What fills it in the false twin"]
    evidence: Annotated[list[CaptionEvidence], "The caption sentence and its segment"]
    prior: Annotated[float, "The probability that the generator, with no video, gives the true twin"]


class CheckedFactRow(FactRow):
    frames_seen: Annotated[int, "Frames that the verifier chose from"]


class QuestionHop(TypedDict):
    """The condition that is active in one row. For a routed hop, `other_*` describes the inactive condition."""

    fact_id: str
    kind: str
    condition: str
    holds: bool
    then_value: int
    else_value: int
    quote: str
    start: float
    end: float
    evidence: list[CaptionEvidence]  # for an order hop: both scenes, in the order that the condition names them
    routed_by: str | None
    other_condition: str | None
    other_holds: bool | None
    other_fact_id: str | None
    other_kind: str | None


class MultihopQuestionRow(TypedDict):
    question_id: Annotated[str, "The video's id, and a hash of the row's text, hops and clip"]
    pair_id: Annotated[str | None, "Shared by the two rows of a pair; null for a question with no order hop"]
    variant: Annotated[str, "`source` for the passage as it is, `edit` for the same frames in another order"]
    video_id: VideoId
    passage_id: PassageId
    clip: Annotated[SourceVideoSpans, "The source's path from the video folder, and its spans in playing order"]
    expression: Annotated[str, "Arithmetic over the hops' letters"]
    hops: Annotated[list[QuestionHop], "Each condition, whether it holds in this row, its route, numbers and evidence"]
    answer: Annotated[int, "The total"]


class CandidateQuestionRow(MultihopQuestionRow):
    question: Annotated[str, "The text that is solved and shipped"]


class JudgeVerdictRow(CandidateQuestionRow):
    rulings: Annotated[list[str], "For each hop, the judge's choice between its twins"]


class _SolverRolloutColumns(TypedDict):
    rollouts: Annotated[int, "Attempts that the solver made"]
    solved: Annotated[int, "Attempts that were right"]


class SolverTrialRow(JudgeVerdictRow, _SolverRolloutColumns):
    full_run: Annotated[bool, "Whether it was sampled to run every attempt"]


class MultihopExtraInfo(TypedDict):
    question_id: str
    split: str
    captioner: str
    pair_id: str | None
    variant: str
    kinds: list[str]


class MultihopTrainingRow(MultihopQuestionRow, _SolverRolloutColumns):
    prompt: Annotated[list[PromptMessage], "The chat prompt"]
    videos: Annotated[list[QwenVideoArgument], "What to load: the source, or a clip to render"]
    data_source: Annotated[str, "Names the dataset to the reward"]
    reward_model: Annotated[VerlRewardSpec, "The answer, as a string"]
    extra_info: Annotated[MultihopExtraInfo, "The question's id, split, captioner, pair and kinds of hop"]
    split: Split


class TextOnlyGuessTrialRow(TypedDict):
    question_id: Annotated[str, "The keeper's id"]
    video_id: VideoId
    fact_ids: Annotated[list[str], "The fact behind each hop"]
    hops_right: Annotated[list[bool], "For each hop, whether the guess was right"]


class OnScreenTextCaptionResultRow(TypedDict):
    video_id: VideoId
    time: Annotated[float, "When the text is on screen, in seconds"]
    text: Annotated[str, "What it says"]
    outcome: Annotated[str, "read, misread or silent"]
    captioner: Annotated[str, "The model that wrote the caption"]
    max_pixels: Annotated[int, "Its pixels per frame"]


VIDEOS = Table("videos", VideoRow, "One row is one video that can be decoded and that meets the resolution floor.")
VIDEO_SPLITS = Table("video_splits", VideoSplitRow, "One row is one video, with its side of the split.")
CAPTIONS = Table("captions_1080p", CaptionRow, "One row is one segment of a video, with its caption.")
PASSAGES = Table("passages", PassageRow, "One row is one stretch of a video that questions are asked of.")
SCENES = Table(
    "scenes", SceneRow, "One row is one thing that a passage shows, with names that tell it from the others."
)
SCENE_CHECKS = Table("scene_checks", CheckedSceneRow, "One row is one scene whose name the verifier saw in the frames.")
FACTS = Table("facts", FactRow, "One row is one statement that a caption supports, with its false twin.")
PIXEL_CHECKS = Table("pixel_checks", CheckedFactRow, "One row is one fact that the verifier confirmed in the frames.")
CANDIDATES = Table(
    "candidates", CandidateQuestionRow, "One row is one question on a passage or on an edit of it, composed by code."
)
JUDGE_VERDICTS = Table("judge_verdicts", JudgeVerdictRow, "One row is one candidate whose every hop the judge upheld.")
SOLVER_TRIALS = Table("solver_trials", SolverTrialRow, "One row is one question that the solver did not find too easy.")
KEEPERS = Table("keepers", MultihopTrainingRow, "One row is one finished question, in verl's format. Train on this.")
BLIND_TRIALS = Table(
    "blind_trials", TextOnlyGuessTrialRow, "One row is one sampled keeper, guessed by a model with no video."
)
CAPTION_PROBES = Table(
    "caption_probes", OnScreenTextCaptionResultRow, "One row is one known on-screen text, scored against its caption."
)
MULTIHOP_DROPS = Table("multihop_drops", DropRow, "One row is one dropped video, passage, scene, fact or question.")
REVIEW = Table(
    "multihop_review", OutputFileHashRow, "One row is one file of review/multihop, a page for reading the build."
)
RELEASE = Table("multihop_release", OutputFileHashRow, "One row is one file of release/multihop, ready to upload.")
