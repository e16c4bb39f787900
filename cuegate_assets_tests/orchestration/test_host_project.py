"""Tests of the example project in `docs/extending.md`, extracted from its code blocks."""

import importlib
import re
import sys
from pathlib import Path

import dagster as dg
import pytest

from cuegate_assets.common import code_version
from cuegate_assets_tests.support.project import SyntheticProject

EXTENDING_DOC = Path(__file__).parents[2] / "docs/extending.md"


@pytest.fixture
def host_project(tmp_path, server, monkeypatch):
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", EXTENDING_DOC.read_text(), re.DOTALL):
        (tmp_path / name).write_text(code)
    (tmp_path / "prompts/judge").mkdir(parents=True)
    (tmp_path / "prompts/judge/indoors.txt").write_text(
        re.findall(r"```text\n(.*?)```", EXTENDING_DOC.read_text(), re.DOTALL)[0]
    )
    server.script.reply_to_answer = lambda text, body: '{"answer": "yes"}'
    projects = [
        SyntheticProject(tmp_path / name, server.url).with_stories(count)
        for name, count in (("small", 1), ("large", 2))
    ]
    for project in projects:
        project.write_config()
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("host"), *projects
    del sys.modules["host"], sys.modules["long_captions"], sys.modules["indoor_scenes"]


def test_host_definitions_merge_two_configurations_custom_stages_and_asset(host_project):
    module, small, large = host_project
    dg.Definitions.validate_loadable(module.defs)
    job = dg.define_asset_job("count", dg.AssetSelection.assets("caption_count").upstream())
    result = dg.Definitions.merge(module.defs, dg.Definitions(jobs=[job])).resolve_job_def("count").execute_in_process()
    assert result.output_for_node("caption_count") == 6 + 12
    assert {check.passed for check in result.get_asset_check_evaluations()} == {True}
    models = [project.read_table("captions_1080p")["_caption_meta"][0]["model"] for project in (small, large)]
    assert models == ["scripted", "stronger"]
    for name in ("small_multihop", "small_checks"):
        assert all(
            "large" not in node.name and "count" not in node.name for node in module.defs.resolve_job_def(name).nodes
        )


def test_editing_imported_module_makes_custom_stage_stale(host_project, tmp_path):
    module, small, _ = host_project
    (tmp_path / "helper.py").write_text("LIMIT = 1\n")
    with (tmp_path / "long_captions.py").open("a") as file:
        file.write("import helper\n")
    small.stages = {"multihop": [module.LONG_CAPTIONS]}
    importlib.invalidate_caches()
    code_version._hash_module_and_list_imports.cache_clear()
    assert small.run_with_dagster("long_captions").errors == []
    (tmp_path / "helper.py").write_text("LIMIT = 2\n")
    code_version._hash_module_and_list_imports.cache_clear()  # as in a new process
    assert small.build_stages("long_captions") == ["long_captions"]
