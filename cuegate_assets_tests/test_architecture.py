"""The rules of `docs/architecture.md` that a test can enforce."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cuegate_assets

PACKAGE_DIRECTORY = Path(cuegate_assets.__file__).parent
PATHS_BY_MODULE = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts): path
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}
# Each layer may import only from those before it.
LAYERS = [
    *("reward", "common", "config", "tables", "video", "readers", "models", "pipeline", "planning", "contamination"),
    *("review", "reports", "evaluation", "release", "training", "stages", "datasets", "settings"),
    *("orchestration", "definitions", "cli", "__main__", "__init__"),
]
PRINT_VERSIONS_SCRIPT = """
from cuegate_assets.common.code_version import compute_code_version
from cuegate_assets.datasets.registry import build_stage_graph
from cuegate_assets.settings import DEMO_CONFIG, load_settings
from cuegate_assets.training.media import get_clips_version
from cuegate_assets.video.analysis import analyze_video
graph = build_stage_graph(load_settings(DEMO_CONFIG))
print(f"clips={get_clips_version(graph.settings.streaming.policy)} analysis={compute_code_version(analyze_video)}")
print(*(f"{name}={graph.get_stage_version(stage)}" for name, stage in graph.stages.items()))
"""


def parse_modules():
    return {module: list(ast.walk(ast.parse(path.read_text()))) for module, path in PATHS_BY_MODULE.items()}


NODES_BY_MODULE = parse_modules()


def list_imports(module):
    for node in NODES_BY_MODULE[module]:
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def get_layer_index(module):
    return LAYERS.index(module.partition(".")[0])


def find_importers(pattern):
    return {module for module in PATHS_BY_MODULE if any(re.match(pattern, name) for name in list_imports(module))}


def test_modules_import_only_from_lower_layers():
    upward_imports = [
        (module, name)
        for module in PATHS_BY_MODULE
        for name in list_imports(module)
        if name.startswith("cuegate_assets.") and get_layer_index(name.partition(".")[2]) > get_layer_index(module)
    ]
    assert upward_imports == []


def test_dagster_and_torch_are_imported_only_by_their_packages():
    assert {module.partition(".")[0] for module in find_importers(r"dagster\b")} == {"orchestration", "definitions"}
    assert {module.rpartition(".")[0] for module in find_importers(r"torch\b")} == {"models.backends.embedded"}


def test_shared_code_names_no_dataset_and_datasets_are_independent():
    dataset_name = re.compile('multi-?hop|(?<!engine=")streaming', re.IGNORECASE)
    modules = {module for module, path in PATHS_BY_MODULE.items() if dataset_name.search(path.read_text())}
    assert {module.partition(".")[0] for module in modules} == {"datasets"}
    for imported, importer in (("multihop", "streaming"), ("streaming", "multihop")):
        assert not any(importer in module for module in find_importers(rf"cuegate_assets\.datasets\.{imported}"))


def test_stage_version_depends_only_on_the_code_that_the_stage_runs(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / PACKAGE_DIRECTORY.name, ignore=ignore)
    versions = [set()]

    def append_and_diff_versions(line, *paths):
        for path in paths:
            (package / path).write_text((package / path).read_text() + line)
        output = subprocess.check_output([sys.executable, "-c", PRINT_VERSIONS_SCRIPT], cwd=tmp_path, text=True)
        versions.append(set(output.split()))
        return {version.partition("=")[0] for version in versions[-1] - versions[-2]}

    assert len(append_and_diff_versions("")) == 41
    assert append_and_diff_versions("# a comment\n", "cli/run.py", "video/decode.py", "tables/outcome.py") == set()
    assert append_and_diff_versions("NEW = 1\n", "cli/run.py", "orchestration/assets.py", "video/fingerprint.py") == {
        *("benchmark_overlaps", "known_issues", "exclusions", "guessable_rows", "streaming_release"),
        *("verifiable_qa", "base_pool", "streaming_drops", "videos", "video_splits", "multihop_release"),
    }
    assert append_and_diff_versions("NEW = 1\n", "video/shots.py") >= {"analysis", "videos", "captions_1080p"}
    backends = [path.relative_to(package) for path in (package / "models/backends").rglob("*.py")]
    assert append_and_diff_versions("NEW = 1\n", "models/engine.py", "models/model_role.py", *backends) == set()
