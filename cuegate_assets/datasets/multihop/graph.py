"""The stage declarations of the multi-hop dataset: inputs, options, model tasks and checks."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.contamination.declarations import declare_benchmark_source, declare_uncomparable_videos_check
from cuegate_assets.contamination.overlaps import list_benchmark_videos
from cuegate_assets.contamination.settings import Benchmark
from cuegate_assets.contamination.split_store import SplitAssignmentSettings, declare_splits_source
from cuegate_assets.datasets.multihop import check_declarations, schemas, workload
from cuegate_assets.datasets.multihop.display import table_views
from cuegate_assets.datasets.multihop.evaluation import build_evaluation_samples
from cuegate_assets.datasets.multihop.footage.input_validation import (
    validate_caption_probe_file,
    validate_captions,
    validate_usable_video_exists,
)
from cuegate_assets.datasets.multihop.migrations.stored_state import (
    find_review_keys,
    migrate_splits_and_review_decisions,
)
from cuegate_assets.datasets.multihop.review_targets import DATASET
from cuegate_assets.datasets.multihop.settings import MultihopSettings
from cuegate_assets.datasets.multihop.stages.blind_trials import run_blind_trials
from cuegate_assets.datasets.multihop.stages.candidates import compose_candidate_questions
from cuegate_assets.datasets.multihop.stages.captions import caption_videos
from cuegate_assets.datasets.multihop.stages.drops import wrap_drops_as_stage_outcome
from cuegate_assets.datasets.multihop.stages.facts import extract_facts_from_captions
from cuegate_assets.datasets.multihop.stages.judge import judge_candidate_questions
from cuegate_assets.datasets.multihop.stages.keepers import format_questions_as_verl_rows
from cuegate_assets.datasets.multihop.stages.passages import split_videos_into_passages
from cuegate_assets.datasets.multihop.stages.pixel_checks import verify_facts_in_frames
from cuegate_assets.datasets.multihop.stages.probes import score_captions_against_text_probes
from cuegate_assets.datasets.multihop.stages.release import write_release
from cuegate_assets.datasets.multihop.stages.review import write_multihop_review_page
from cuegate_assets.datasets.multihop.stages.scene_checks import verify_scene_names
from cuegate_assets.datasets.multihop.stages.scenes import extract_scenes_from_captions
from cuegate_assets.datasets.multihop.stages.solver_trials import drop_easy_questions
from cuegate_assets.datasets.multihop.stages.splits import assign_videos_to_dataset_splits
from cuegate_assets.datasets.multihop.stages.videos import build_video_inventory
from cuegate_assets.models.request import Form
from cuegate_assets.pipeline.privacy import declare_privacy_check
from cuegate_assets.pipeline.stage import DatasetDefinition, Source, Stage, Task
from cuegate_assets.review.decisions import declare_review_decisions_source, declare_review_rejections_source
from cuegate_assets.training.stage import build_training_stages

_DESCRIPTION = (
    "Multi-hop: questions that chain facts about a video, and the order of its scenes, into one integer. "
    "Train on `keepers`, with a reward for the exact answer."
)


@dataclass(frozen=True)
class CrossDatasetContaminationSettings:
    """The settings of another dataset with which the multi-hop splits and benchmark filter must agree."""

    benchmarks: list[Benchmark]  # the default for `multihop.benchmarks`
    video_root: Path


def declare_multihop_dataset(
    settings: DatasetIndependentSettings,
    multihop: MultihopSettings,
    other_dataset: CrossDatasetContaminationSettings | None,
    pilot_size: int | None,
) -> DatasetDefinition:
    """Return the multi-hop dataset. If `pilot_size` is set, it samples that many videos and has no release."""
    stages = [
        *_declare_video_stages(settings, multihop, other_dataset, pilot_size),
        *_declare_passage_stages(settings, multihop),
        *_declare_fact_stages(multihop),
        *_declare_question_stages(settings, multihop),
        *_declare_report_stages(settings, multihop),
    ]
    return DatasetDefinition(
        name=DATASET,
        description=_DESCRIPTION,
        stages=stages if pilot_size else [*stages, *_declare_release_stages(settings, multihop)],
        workload_reader=workload.create_workload_reader(multihop, pilot_size),
        training_table="keepers",
        select_example=table_views.select_example,
        load_review_index=lambda store: table_views.load_review_index(store, multihop),
        load_evaluation_samples=functools.partial(build_evaluation_samples, multihop),
        find_review_keys=find_review_keys,
        get_id_aliases=table_views.resolve_id_aliases,
        id_columns=table_views.ID_COLUMNS,
        shown_columns=table_views.SHOWN_COLUMNS,
    )


def _declare_optional_file_source(name: str, description: str, path: Path | None) -> list[Source]:
    return [Source(name, description, [path])] if path else []


def _declare_video_stages(
    settings: DatasetIndependentSettings,
    multihop: MultihopSettings,
    other_dataset: CrossDatasetContaminationSettings | None,
    pilot_size: int | None,
) -> list[Stage]:
    """Return the stages that list the usable videos and assign their splits."""
    video_root, benchmarks = multihop.videos, multihop.benchmarks
    if benchmarks is None:
        benchmarks = other_dataset.benchmarks if other_dataset else []
    video_source = Source(
        "video_folder", "The videos that multi-hop questions are made from.", video_folders=[video_root]
    )
    split_options = SplitAssignmentSettings(
        settings.splits_path, DATASET, multihop.validation_fraction, bool(pilot_size)
    )
    prepare = functools.partial(migrate_splits_and_review_decisions, split_options, settings.decisions)
    split_stage_options = {
        "video_root": video_root,
        "splits_path": settings.splits_path,
        "validation_fraction": multihop.validation_fraction,
        "pilot_size": pilot_size,
    }

    def validate_benchmarks_and_videos() -> None:
        for benchmark in benchmarks:
            list_benchmark_videos(benchmark)
        validate_usable_video_exists(settings, multihop)

    other_dataset_options = (
        {"other_root": other_dataset.video_root} if other_dataset else {"other_root": video_root, "verifiable_qa": None}
    )
    return [
        Stage(
            schemas.VIDEOS,
            build_video_inventory,
            options={
                "video_root": video_root,
                "min_resolution": multihop.min_resolution,
                "benchmarks": benchmarks,
                "splits_path": settings.splits_path,
                "pilot_size": pilot_size,
            },
            prepare=prepare,
            sources=[video_source, declare_benchmark_source("multihop_benchmarks", benchmarks)]
            if benchmarks
            else [video_source],
            try_sources=validate_benchmarks_and_videos,
            decodes=True,
            checks=[declare_uncomparable_videos_check("videos")] if benchmarks else [],
        ),
        Stage(
            schemas.VIDEO_SPLITS,
            assign_videos_to_dataset_splits,
            inputs=["videos", "verifiable_qa"] if other_dataset else ["videos"],
            options=split_stage_options | other_dataset_options,
            state_files=[declare_splits_source(split_options)],
            prepare=prepare,
            decodes=True,
        ),
    ]


def _declare_passage_stages(settings: DatasetIndependentSettings, multihop: MultihopSettings) -> list[Stage]:
    """Return the stages from videos to captioned passages."""
    video_root = multihop.videos
    caption_form = Form(max_frames=multihop.caption_frames.max_frames, has_presence_penalty=True)
    return [
        Stage(
            schemas.CAPTIONS,
            caption_videos,
            inputs=["videos"],
            options={"video_root": video_root, "frames": multihop.caption_frames, "captions_path": multihop.captions},
            # Released captions may lack some videos, which the captioner then covers.
            tasks=[Task("captioner", "caption", caption_form, is_enabled=not multihop.captions, is_on_demand=True)],
            sources=_declare_optional_file_source(
                "released_captions", "Captions from an earlier release.", multihop.captions
            ),
            try_sources=lambda: validate_captions(settings, multihop),
            checks=[check_declarations.MIXED_ORACLE_CHECK],
        ),
        Stage(
            schemas.PASSAGES,
            split_videos_into_passages,
            inputs=["videos", "captions_1080p"],
            options={
                "splits_long_videos": multihop.passages,
                "policy": multihop.policy,
                "context_characters": multihop.context_characters,
                "min_segment_count": multihop.min_segment_count,
            },
            has_funnel=False,
        ),
    ]


def _declare_fact_stages(multihop: MultihopSettings) -> list[Stage]:
    """Return the stages from passages to scenes and facts verified on frames, the generator's stages first."""
    facts_per_passage, balance = multihop.facts_per_video, multihop.balance_priors
    guess_order = balance and multihop.questions.order_hops > 0
    video_options = {"video_root": multihop.videos, "policy": multihop.policy}
    verify_form = Form(has_schema=True, max_frames=multihop.policy.max_frames)
    guess_form, verify_logprobs_form = Form(has_schema=True, has_logprobs=True), replace(verify_form, has_logprobs=True)
    return [
        Stage(
            schemas.SCENES,
            extract_scenes_from_captions,
            inputs=["passages", "captions_1080p"],
            options={
                "max_scene_count": multihop.max_scene_count,
                "context_characters": multihop.context_characters,
                "guess_order": guess_order,
            },
            tasks=[
                Task("generator", "name"),
                Task("generator", "locate"),
                Task("generator", "story", is_enabled=guess_order),
            ],
            has_funnel=False,
        ),
        Stage(
            schemas.FACTS,
            extract_facts_from_captions,
            inputs=["passages", "scenes", "captions_1080p"],
            options={
                "kinds": multihop.kinds,
                "per_segment": multihop.facts_per_segment,
                "per_passage": facts_per_passage,
                "min_scene_count": multihop.questions.min_scene_count,
                "needs_order": multihop.questions.order_hops > 0,
                "context_characters": multihop.context_characters,
                "balance": balance,
            },
            tasks=[
                Task("generator", "propose"),
                Task("generator", "guess", guess_form, is_enabled=balance),
                Task("generator", "check"),
            ],
        ),
        Stage(
            schemas.SCENE_CHECKS,
            verify_scene_names,
            inputs=["scenes", "facts", "passages", "videos"],
            options=video_options,
            tasks=[
                Task("verifier", "recognise", verify_form),
                Task("verifier", "spot", verify_form),
            ],
        ),
        Stage(
            schemas.PIXEL_CHECKS,
            verify_facts_in_frames,
            inputs=["facts", "scene_checks", "passages", "videos"],
            options={**video_options, "kinds": multihop.kinds, "balance": balance},
            tasks=[Task("verifier", "verify", verify_logprobs_form)],
        ),
    ]


def _declare_question_stages(settings: DatasetIndependentSettings, multihop: MultihopSettings) -> list[Stage]:
    """Return the stages from facts to finished questions."""
    video_root, policy, questions = multihop.videos, multihop.policy, multihop.questions
    return [
        Stage(
            schemas.CANDIDATES,
            compose_candidate_questions,
            inputs=["pixel_checks", "scene_checks", "passages", "videos"],
            options={"questions": questions, "policy": policy, "kinds": multihop.kinds},
            has_funnel=False,
        ),
        Stage(
            schemas.JUDGE_VERDICTS,
            judge_candidate_questions,
            inputs=["pixel_checks", "passages", "captions_1080p"],
            scans=["candidates"],
            options={
                "questions": questions,
                "kinds": multihop.kinds,
                "context_characters": multihop.context_characters,
                "decisions": settings.decisions,
            },
            sources=[declare_review_rejections_source(settings.decisions, DATASET)],
            tasks=[Task("judge", "rule")],
        ),
        Stage(
            schemas.SOLVER_TRIALS,
            drop_easy_questions,
            inputs=["judge_verdicts", "videos"],
            options={"video_root": video_root, "policy": policy, "too_easy": multihop.too_easy},
            tasks=[
                Task("solver", "solve", Form(max_frames=policy.max_frames), is_enabled=multihop.too_easy.rollouts > 0)
            ],
        ),
        Stage(
            schemas.KEEPERS,
            format_questions_as_verl_rows,
            inputs=["solver_trials", "videos", "captions_1080p", "video_splits"],
            checks=check_declarations.KEEPER_CHECKS,
            views=table_views.build_keepers_table_views(multihop),
        ),
    ]


def _declare_report_stages(settings: DatasetIndependentSettings, multihop: MultihopSettings) -> list[Stage]:
    """Return the stages for measurements, the list of drops and the review page."""
    max_hops, sample_size = max(multihop.questions.hops), multihop.blind_sample
    return [
        Stage(
            schemas.BLIND_TRIALS,
            run_blind_trials,
            inputs=["keepers", "videos"],
            options={"sample_size": sample_size},
            tasks=[Task("blind_solver", "guess_hop", is_enabled=sample_size > 0, max_requests=sample_size * max_hops)],
        ),
        Stage(
            schemas.CAPTION_PROBES,
            score_captions_against_text_probes,
            inputs=["videos", "captions_1080p"],
            options={"path": multihop.probes},
            sources=_declare_optional_file_source(
                "probe_file", "On-screen text that is known to be in the videos.", multihop.probes
            ),
            try_sources=lambda: validate_caption_probe_file(multihop.probes),
        ),
        Stage(
            schemas.MULTIHOP_DROPS,
            wrap_drops_as_stage_outcome,
            drops_of=list(table_views.FUNNEL_UNITS),
            has_funnel=False,
        ),
        Stage(
            schemas.REVIEW,
            write_multihop_review_page,
            inputs=["videos", "multihop_drops"],
            scans=["keepers", "candidates", "pixel_checks"],
            options={"video_root": multihop.videos, "policy": multihop.policy},
            decodes=True,
            output_directory=settings.output / "review" / "multihop",
            has_funnel=False,
        ),
    ]


def _declare_release_stages(settings: DatasetIndependentSettings, multihop: MultihopSettings) -> list[Stage]:
    """Return the stages that write the release and the training files."""
    release_directory = settings.output / "release" / DATASET
    return [
        Stage(
            schemas.RELEASE,
            write_release,
            inputs=["videos", "captions_1080p", "keepers"],
            scans=["candidates"],
            options={
                "policy": multihop.policy,
                "license": multihop.license,
                "credit": multihop.credit,
                "decisions": settings.decisions,
            },
            sources=[declare_review_decisions_source(settings.decisions, DATASET)],
            output_directory=release_directory,
            is_release=True,
            after=["blind_trials", "multihop_review"],
            has_funnel=False,
            checks=[declare_privacy_check(release_directory, settings)],
        ),
        *build_training_stages("multihop", release_directory, multihop.videos, settings),
    ]
