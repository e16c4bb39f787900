"""The stage declarations of the streaming dataset: inputs, options, model tasks and checks."""

import functools

from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.contamination.declarations import declare_benchmark_source, declare_uncomparable_videos_check
from cuegate_assets.contamination.overlaps import list_benchmark_videos
from cuegate_assets.contamination.split_store import SplitAssignmentSettings, declare_splits_source
from cuegate_assets.datasets.streaming import check_declarations, schemas, sources, workload
from cuegate_assets.datasets.streaming.display import table_views
from cuegate_assets.datasets.streaming.evaluation import build_evaluation_samples
from cuegate_assets.datasets.streaming.migrations.stored_state import (
    find_review_keys,
    migrate_splits_and_review_decisions,
)
from cuegate_assets.datasets.streaming.questions.window_rules import compute_max_window_s_for_policy
from cuegate_assets.datasets.streaming.review_targets import DATASET
from cuegate_assets.datasets.streaming.settings import StreamingSettings
from cuegate_assets.datasets.streaming.stages import training_tables
from cuegate_assets.datasets.streaming.stages.annotations import read_annotations
from cuegate_assets.datasets.streaming.stages.cue_trials import run_blind_cue_trials, run_teacher_cue_trials
from cuegate_assets.datasets.streaming.stages.cues import write_free_text_cues, write_pointer_cues
from cuegate_assets.datasets.streaming.stages.exclusions import list_exclusions
from cuegate_assets.datasets.streaming.stages.guessable_rows import find_guessable_rows
from cuegate_assets.datasets.streaming.stages.known_issues import find_known_issues
from cuegate_assets.datasets.streaming.stages.overlaps import list_benchmark_overlaps
from cuegate_assets.datasets.streaming.stages.pass_rates import measure_pass_rates
from cuegate_assets.datasets.streaming.stages.pool import (
    build_pool,
    build_verifiable_question_table,
    list_dropped_questions,
)
from cuegate_assets.datasets.streaming.stages.release import write_release
from cuegate_assets.datasets.streaming.stages.review import write_review_page
from cuegate_assets.datasets.streaming.stages.windows import run_preflight
from cuegate_assets.models.request import Form
from cuegate_assets.pipeline.privacy import declare_privacy_check
from cuegate_assets.pipeline.stage import DatasetDefinition, Stage, Task
from cuegate_assets.review.decisions import declare_review_decisions_source, declare_review_rejections_source
from cuegate_assets.tables.store import TableStore
from cuegate_assets.training.stage import build_training_stages

_DESCRIPTION = (
    "Streaming: questions on the last 30 seconds of a video, each with a cue that tells a teacher model where to look. "
    "Train on `current`, or for reinforcement learning on `balanced`."
)
_TRIALS_PER_CUE = 2


def declare_streaming_dataset(
    settings: DatasetIndependentSettings, streaming: StreamingSettings, pilot_size: int | None
) -> DatasetDefinition:
    """Return the streaming dataset. If `pilot_size` is set, it samples that many videos and has no release."""
    stages = [
        *_declare_question_pool_stages(settings, streaming, pilot_size),
        *_declare_exclusion_stages(streaming),
        *_declare_cue_stages(settings, streaming),
        *_declare_training_table_stages(streaming),
        _declare_review_stage(settings, streaming),
    ]
    return DatasetDefinition(
        name=DATASET,
        description=_DESCRIPTION,
        stages=stages if pilot_size else [*stages, *_declare_release_stages(settings, streaming)],
        workload_reader=workload.create_workload_reader(streaming, pilot_size),
        training_table="current",
        select_example=table_views.select_example,
        load_review_index=lambda store: table_views.load_review_index(store, streaming),
        load_evaluation_samples=functools.partial(build_evaluation_samples, streaming),
        find_review_keys=find_review_keys,
        get_id_aliases=table_views.resolve_cue_id_to_sample_id,
        id_columns=table_views.ID_COLUMNS,
        shown_columns=table_views.SHOWN_COLUMNS,
    )


def _declare_question_pool_stages(
    settings: DatasetIndependentSettings, streaming: StreamingSettings, pilot_size: int | None
) -> list[Stage]:
    """Return the stages from the annotation files to distinct questions that a reward can check."""
    video_root, annotation_files = streaming.video_root, streaming.annotations
    has_rollouts = streaming.pass_rate_samples > 0 and any(file.select == "pass_rate" for file in annotation_files)
    split_options = SplitAssignmentSettings(
        settings.splits_path, DATASET, streaming.validation_fraction, bool(pilot_size)
    )
    prepare = functools.partial(migrate_splits_and_review_decisions, split_options, settings.decisions)
    rollout_form = Form(max_frames=streaming.policy.max_frames)
    return [
        Stage(
            schemas.ANNOTATIONS,
            read_annotations,
            options={
                "sources": annotation_files,
                "video_root": video_root,
                "rewrite_prefixes": streaming.rewrite_prefixes,
                "window_s": streaming.window_s,
            },
            sources=[sources.declare_annotations_source(streaming)],
            prepare=prepare,
        ),
        Stage(
            schemas.VERIFIABLE_QA,
            build_verifiable_question_table,
            inputs=["annotations"],
            options={
                "video_root": video_root,
                "window_s": streaming.window_s,
                "max_history_s": compute_max_window_s_for_policy(streaming.policy),
                "splits_path": settings.splits_path,
                "validation_fraction": streaming.validation_fraction,
                "pilot_size": pilot_size,
            },
            sources=[sources.declare_video_root_source(streaming, TableStore(settings.output))],
            state_files=[declare_splits_source(split_options)],
            prepare=prepare,
            decodes=True,
        ),
        Stage(
            schemas.PASS_RATES,
            measure_pass_rates,
            inputs=["verifiable_qa"],
            options={"video_root": video_root, "policy": streaming.policy, "samples": streaming.pass_rate_samples},
            tasks=[
                Task("student", "answer", rollout_form, is_enabled=has_rollouts),
                Task("teacher", "answer", rollout_form, is_enabled=has_rollouts),
            ],
        ),
        Stage(
            schemas.BASE_POOL,
            build_pool,
            inputs=["verifiable_qa", "pass_rates"],
            options={"deduplicate_on": streaming.deduplicate_on, "decisions": settings.decisions},
            sources=[declare_review_rejections_source(settings.decisions, DATASET)],
            prepare=prepare,
            drops_of=["pass_rates"],
        ),
        Stage(
            schemas.STREAMING_DROPS,
            list_dropped_questions,
            inputs=["annotations", "verifiable_qa"],
            drops_of=table_views.POOL_STAGE_NAMES,
            has_funnel=False,
        ),
    ]


def _declare_exclusion_stages(streaming: StreamingSettings) -> list[Stage]:
    """Return the stages that find reasons to exclude a pool row from the training tables."""
    video_root = streaming.video_root
    return [
        Stage(
            schemas.PREFLIGHT,
            run_preflight,
            inputs=["base_pool"],
            options={
                "video_root": video_root,
                "policy": streaming.policy,
                "ask_trainer": streaming.preflight == "trainer",
            },
            decodes=True,
            views=table_views.PREFLIGHT_VIEWS,
        ),
        Stage(
            schemas.BENCHMARK_OVERLAPS,
            list_benchmark_overlaps,
            inputs=["base_pool"],
            options={"video_root": video_root, "benchmarks": streaming.benchmarks},
            sources=[declare_benchmark_source("benchmark_files", streaming.benchmarks)],
            try_sources=lambda: [list_benchmark_videos(benchmark) for benchmark in streaming.benchmarks],
            decodes=True,
            has_funnel=False,
            checks=[declare_uncomparable_videos_check("benchmark_overlaps")],
        ),
        Stage(
            schemas.KNOWN_ISSUES,
            find_known_issues,
            inputs=["base_pool"],
            options={"window_s": streaming.window_s},
            has_funnel=False,
        ),
        Stage(
            schemas.EXCLUSIONS,
            list_exclusions,
            inputs=["base_pool", "verifiable_qa", "preflight", "benchmark_overlaps", "known_issues"],
            options={"video_root": video_root, "excluded_reasons": streaming.excluded_reasons},
            decodes=True,
            has_funnel=False,
        ),
    ]


def _declare_cue_stages(settings: DatasetIndependentSettings, streaming: StreamingSettings) -> list[Stage]:
    """Return the stages that write cues, and measure their answer leakage and accuracy gain."""
    video_options = {"video_root": streaming.video_root, "policy": streaming.policy}
    video_form, is_pointer = (
        Form(has_schema=True, max_frames=streaming.policy.max_frames),
        streaming.cue_style == "pointer",
    )
    pointer_tasks = [
        Task("cue_writer", "answer_type"),
        Task("cue_writer", "subject"),
        Task("cue_writer", "point", video_form),
    ]
    free_text_tasks = [
        Task("cue_writer", "cue", video_form),
        Task("judge", "read_cue"),
        Task("judge", "leak"),
    ]
    blind_sample_size, teacher_sample_size = (
        streaming.blind_sample,
        streaming.teacher_sample if settings.get_model_settings("teacher") else 0,
    )
    return [
        Stage(
            schemas.CUES,
            write_pointer_cues if is_pointer else write_free_text_cues,
            inputs=["base_pool", "preflight"],
            options={
                **video_options,
                "retries": streaming.cue_retries,
                "excluded_reasons": streaming.excluded_reasons,
                "decisions": settings.decisions,
            },
            sources=[declare_review_rejections_source(settings.decisions, DATASET)],
            tasks=pointer_tasks if is_pointer else free_text_tasks,
            checks=[
                check_declarations.CUE_COVERAGE_CHECK,
                check_declarations.CUE_LEAK_CHECK,
                check_declarations.CUE_GAIN_CHECK,
            ],
        ),
        Stage(
            schemas.CUE_TRIALS,
            run_blind_cue_trials,
            inputs=["base_pool", "cues"],
            options={"sample_size": blind_sample_size},
            tasks=[
                Task(
                    "blind_solver",
                    "guess_answer",
                    is_enabled=blind_sample_size > 0,
                    max_requests=_TRIALS_PER_CUE * blind_sample_size,
                )
            ],
        ),
        Stage(
            schemas.TEACHER_TRIALS,
            run_teacher_cue_trials,
            inputs=["base_pool", "cues"],
            options={**video_options, "sample_size": teacher_sample_size},
            tasks=[
                Task(
                    "teacher",
                    "choose",
                    video_form,
                    is_enabled=teacher_sample_size > 0,
                    max_requests=_TRIALS_PER_CUE * teacher_sample_size,
                )
            ],
        ),
    ]


def _declare_training_table_stages(streaming: StreamingSettings) -> list[Stage]:
    """Return the stages that build the training tables."""
    return [
        Stage(
            schemas.GRPO,
            training_tables.build_grpo_table,
            inputs=["base_pool", "preflight", "exclusions"],
            checks=check_declarations.declare_training_table_checks("grpo", streaming),
        ),
        Stage(
            schemas.VALIDATION,
            training_tables.build_validation_table,
            inputs=["base_pool", "preflight", "exclusions"],
            checks=[
                *check_declarations.declare_training_table_checks("validation", streaming),
                check_declarations.declare_held_out_check(streaming),
            ],
        ),
        Stage(
            schemas.LEGACY,
            training_tables.build_legacy_table,
            inputs=["base_pool", "preflight", "exclusions", "cues"],
            checks=check_declarations.declare_training_table_checks("legacy", streaming),
        ),
        Stage(
            schemas.CURRENT,
            training_tables.build_current_table,
            inputs=["base_pool", "preflight", "exclusions", "cues"],
            checks=[
                *check_declarations.declare_training_table_checks("current", streaming),
                *check_declarations.declare_text_shortcut_checks("current"),
            ],
            views=table_views.build_current_table_views(streaming),
        ),
        Stage(
            schemas.GUESSABLE_ROWS,
            find_guessable_rows,
            inputs=["base_pool", "exclusions"],
            options={"shortcut_cap": streaming.shortcut_cap},
            has_funnel=False,
        ),
        Stage(
            schemas.BALANCED,
            training_tables.build_balanced_table,
            inputs=["base_pool", "preflight", "exclusions", "guessable_rows", "cues"],
            checks=[
                *check_declarations.declare_training_table_checks("balanced", streaming),
                *check_declarations.declare_text_shortcut_checks("balanced"),
            ],
        ),
    ]


def _declare_review_stage(settings: DatasetIndependentSettings, streaming: StreamingSettings) -> Stage:
    return Stage(
        schemas.REVIEW,
        write_review_page,
        inputs=["annotations", "verifiable_qa", "base_pool", "exclusions", "cues"],
        scans=["current", "validation"],
        drops_of=table_views.POOL_STAGE_NAMES,
        options={"video_root": streaming.video_root, "policy": streaming.policy},
        decodes=True,
        output_directory=settings.output / "review" / DATASET,
        has_funnel=False,
    )


def _declare_release_stages(settings: DatasetIndependentSettings, streaming: StreamingSettings) -> list[Stage]:
    """Return the stages that write the release and the training files."""
    release_directory = settings.output / "release" / DATASET
    return [
        Stage(
            schemas.RELEASE,
            write_release,
            inputs=[
                *("current", "balanced", "legacy", "grpo", "validation"),
                *("verifiable_qa", "base_pool", "exclusions", "known_issues", "cues"),
            ],
            options={
                "policy": streaming.policy,
                "license": streaming.license,
                "credit": streaming.credit,
                "excluded_reasons": streaming.excluded_reasons,
                "decisions": settings.decisions,
            },
            sources=[declare_review_decisions_source(settings.decisions, DATASET)],
            output_directory=release_directory,
            is_release=True,
            after=["cue_trials", "teacher_trials", "streaming_review"],
            has_funnel=False,
            checks=[declare_privacy_check(release_directory, settings)],
        ),
        *build_training_stages("streaming", release_directory, streaming.video_root, settings),
    ]
