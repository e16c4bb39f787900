"""A synthetic user project (videos, annotations and settings), which tests build with or without Dagster."""

import json
import subprocess
import sys
import uuid
from contextlib import closing

import yaml
from click.testing import CliRunner

from cuegate_assets.cli import main
from cuegate_assets.common.hashing import compute_file_digest
from cuegate_assets.config.training import TrainingSettings
from cuegate_assets.config.video import VideoDecodingSettings
from cuegate_assets.datasets.registry import build_stage_graph
from cuegate_assets.orchestration.runner import run
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.settings import load_settings
from cuegate_assets.tables.store import TableStore
from cuegate_assets.training.localize import export_release_for_trainer
from cuegate_assets.video.decoder_pool import DecoderPool
from cuegate_assets_tests.support.execution import execute_stages
from cuegate_assets_tests.support.rendering import write_numbered_video
from cuegate_assets_tests.support.stories import render_story

MULTIPLE_CHOICE_QUESTION = "What does the cook pick up?\nA. A ladle\nB. A wooden spoon\nC. A whisk"


def build_annotation_record(
    video, time=3.0, question=MULTIPLE_CHOICE_QUESTION, answer="B", response_format="Multiple Choice", **extra
):
    """Return a raw annotation of `video` with one question and its answer, both at `time` seconds."""
    turns = [
        {"role": "user", "content": question, "timestamp": time},
        {"role": "assistant", "content": answer, "timestamp": time},
    ]
    return {"video_path": video, "response_format": response_format, "conversations": turns, **extra}


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(entry) + "\n" for entry in records))
    return path


def compute_content_hash(path):
    return compute_file_digest(path)[:32]


class SyntheticProject:
    """A project directory. Tests edit `raw_settings`, which is written to the config file before each use."""

    def __init__(self, directory, url, output_name="out"):
        self.directory, self.config_path, self.store = (
            directory,
            directory / ("cuegate.yaml" if output_name == "out" else f"{output_name}.yaml"),
            TableStore(directory / output_name),
        )
        self.raw_settings = {"models": {"default": {"base_url": url, "model": "scripted"}}, "decoding": {"workers": 2}}
        self.stages = {}
        directory.mkdir(parents=True, exist_ok=True)

    def with_stories(self, count=2, scenes=6, **settings):
        """Render `count` stories of `scenes` scenes, configure `multihop` with `settings`, and return self."""
        (self.directory / "stories").mkdir(exist_ok=True)
        for story_id in range(count):
            render_story(self.directory / "stories" / f"story{story_id}.mp4", story_id, scenes)
        self.raw_settings["multihop"] = {"videos": "stories", "min_resolution": 0, "validation_fraction": 0, **settings}
        return self

    def with_annotation_records(self, records, clips=("a.mp4",), **settings):
        """Write `records` and the videos named in `clips`, configure `streaming` with `settings`, and return self."""
        (self.directory / "clips").mkdir(exist_ok=True)
        for seed, name in enumerate(clips):
            write_numbered_video(self.directory / "clips" / name, range(60), fps=10, seed=seed)
        write_json_lines(self.directory / "qa.jsonl", records)
        self.raw_settings["streaming"] = {
            "video_root": "clips",
            "annotations": ["qa.jsonl"],
            "cue_style": "free_text",  # this style also calls the judge, so it covers more of the graph
            "validation_fraction": 0,
            **settings,
        }
        return self

    def with_both_datasets(self):
        """Configure both datasets, and return self.

        Each has an unreadable video. The streaming rows include a benchmark overlap, a multiple-choice question without
        options, and a validation row.
        """
        records = [
            build_annotation_record("a.mp4"),
            build_annotation_record("a.mp4", 4, "Is the pot boiling?", "yes", "Binary"),
            build_annotation_record("a.mp4", 5, "How many pots are there?", "two", "Counting"),
            build_annotation_record("a.mp4", 5, "Why is the cook smiling?", "It worked.", "Open-ended"),
            build_annotation_record("a.mp4", 2, "What is in the pan?"),
            build_annotation_record("Charades/AB12C.mp4"),
            build_annotation_record("broken.mp4"),
        ]
        self.with_stories().with_annotation_records(records, ("a.mp4", "Charades/AB12C.mp4", "held.mp4"))
        for video_root in ("clips", "stories"):
            (self.directory / video_root / "broken.mp4").write_text("no video")
        write_json_lines(self.directory / "held.jsonl", [build_annotation_record("held.mp4")])
        (self.directory / "bench.json").write_text('[{"video": "star/AB12C.mp4"}, {"video": "opaque/1.mp4"}]')
        self.raw_settings["streaming"]["annotations"].append({"path": "held.jsonl", "split": "validation"})
        self.raw_settings["streaming"]["benchmarks"] = [{"name": "bench", "annotations": "bench.json"}]
        return self

    def write_config(self):
        """Write `raw_settings` to the config file, and return its path."""
        self.config_path.write_text(yaml.safe_dump(self.raw_settings))
        return self.config_path

    @property
    def settings(self):
        return load_settings(self.write_config())

    def run_with_dagster(self, *names, **options):
        """Build the stages in `names` and their ancestors through Dagster, and return the run's report."""
        return run(self.settings, names, stages=self.stages, **options)

    @property
    def graph(self):
        return build_stage_graph(self.settings, self.stages)

    def build_stages(self, *names, only=False):
        """Build the stages in `names` without Dagster, which is faster, and return the names of those that ran.

        Their ancestors are built too, unless `only` is true.
        """
        freshness, run_id = FreshnessChecker(self.graph), str(uuid.uuid4())
        stages = [
            stage for stage in freshness.graph.resolve_targets_to_stages(names) if stage.name in names or not only
        ]
        return execute_stages(freshness, stages, run_id)

    def get_stale_stage_names(self):
        freshness = FreshnessChecker(self.graph)
        return {name for name, stage in freshness.graph.stages.items() if freshness.find_stale_stages(stage)}

    def build_command_line(self, *arguments):
        return [sys.executable, "-m", "cuegate_assets", *arguments, "--config", str(self.write_config())]

    def run_cli_subprocess(self, *arguments):
        return subprocess.run(self.build_command_line(*arguments), capture_output=True, text=True)

    def get_cli_output(self, *arguments):
        """Run the CLI with `arguments` in this process, and return its output."""
        return (
            CliRunner().invoke(main, [*arguments, "--config", str(self.write_config())], catch_exceptions=False).output
        )

    def build_pilot(self, sample_size):
        """Build a pilot of `sample_size` videos, and return its table store."""
        freshness = FreshnessChecker(build_stage_graph(self.settings, self.stages, pilot_size=sample_size))
        execute_stages(freshness, freshness.graph.stages.values(), "pilot")
        return freshness.graph.store

    def localize_dataset(self, dataset, output=None, release=None, **options):
        """Localize the release of `dataset` in this process. `output` defaults to the project's `local` directory."""
        video_root = self.directory / {"multihop": "stories", "streaming": "clips"}[dataset]
        release, output = release or self.store.output / "release" / dataset, output or self.directory / "local"
        with closing(DecoderPool(VideoDecodingSettings(workers=2), output / ".cache")) as decoders:
            return export_release_for_trainer(release, video_root, output, TrainingSettings(**options), decoders)

    def read_table(self, name):
        return self.store.read(name)

    def read_drop_counts(self, name):
        return self.store.read_metadata(name).drops

    def read_data_files(self):
        """Return the bytes of each table and released file by path, except review pages, which contain a date."""
        output_directory = self.store.output
        paths = [*(output_directory / "tables").rglob("*.parquet"), *(output_directory / "release").rglob("*.*")]
        reproducible_paths = (path for path in paths if not path.stem.endswith("_review"))
        return {str(path.relative_to(output_directory)): path.read_bytes() for path in reproducible_paths}
