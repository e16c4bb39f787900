"""A build in a directory that also holds the user's files."""

import random
import re
import shutil
import sqlite3
from contextlib import closing

import dagster as dg
import pytest
from click.testing import CliRunner

from cuegate_assets.cli import main
from cuegate_assets.common.cache import KeyValueCache
from cuegate_assets.common.errors import UsageError
from cuegate_assets.orchestration.instance import create_dagster_home
from cuegate_assets.orchestration.last_report import cache_successful_run_report
from cuegate_assets.orchestration.liveness import fail_orphaned_runs
from cuegate_assets.reports.run_report import RunReport
from cuegate_assets.video.listing import list_input_files
from cuegate_assets_tests.support.project import build_annotation_record
from cuegate_assets_tests.support.user_files import UserFileTracker, read_tree


def build_with_report(project):
    create_dagster_home(project.directory)
    project.build_stages()
    cache_successful_run_report(RunReport(), project.graph, [])


def test_build_into_project_directory_preserves_user_files_and_ignores_own_output(project, tmp_path):
    project.with_annotation_records(
        [build_annotation_record("clips/a.mp4")], video_root=".", teacher_sample=0, policy={"max_frames": 4}
    )
    project.raw_settings |= {"output": ".", "training": {}, "decoding": {"workers": 1}}
    root, rng = project.write_config().parent, random.Random(0)
    project.settings.splits_path.touch()  # an input, which the build extends
    input_names = read_tree(root).keys()
    input_paths = list_input_files(root)
    build_with_report(project)
    assert project.get_stale_stage_names() == set()
    assert list_input_files(root) == input_paths

    names = sorted(read_tree(root).keys() - input_names)
    lock_names = [name for name in names if name.endswith(("lock", ".opening"))]
    other_names = [re.sub(r"([^/]+)$", r".\1.draft", name) for name in names]
    other_names += [re.sub(r"[^/]+$", f"{rng.getrandbits(32):x}.json", name) for name in names]
    other_names += ["release/.streaming.draft/a", "cache/replies.draft", "cache/replies.lock", "cache/videos.lock"]
    names += [f"cache/replies.{suffix}" for suffix in ("sqlite-wal", "sqlite-shm", "sqlite-journal", "is-damaged")]
    for directory in {name.partition("/")[0] for name in names}:
        if (root / directory).is_dir():
            shutil.rmtree(root / directory)
    user_files = UserFileTracker(root, tmp_path / "external", rng)
    for name in other_names:
        user_files.create_file(root / name, "file")
    for sampled_names in (names, rng.sample(names, len(names) // 2)):  # before the first build, and between builds
        for name in sampled_names:
            # A directory at one of these paths fails the build with an OSError.
            needs_file = name in lock_names or name.endswith(".sqlite") or name.startswith("tables/records/")
            user_files.create_file(root / name, "file" if needs_file else None)
        for _ in names:
            try:
                build_with_report(project)
                break
            except UsageError as error:
                (root / re.search(r"(/\S+?)[,.]? ", str(error))[1]).rename(root / f"moved-{rng.getrandbits(32)}")
        user_files.assert_preserved()
        assert all(user_files.is_user_file(root / name) for name in other_names)
        assert all(project.graph.store.is_table_intact(name) for name in project.graph.stages)


def test_input_file_at_a_table_path_is_refused(project):
    project.with_annotation_records([build_annotation_record("a.mp4")], annotations=["out/tables/annotations.parquet"])
    path = project.store.get_table_path("annotations")
    path.parent.mkdir(parents=True)
    path.write_text("the user's annotations")
    with pytest.raises(UsageError, match="both an input and the table of annotations"):
        project.build_stages("annotations")
    assert path.read_text() == "the user's annotations"


def test_unrelated_database_at_a_cache_path_is_refused(tmp_path):
    path = tmp_path / "videos.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE films (title TEXT)")
    content = path.read_bytes()
    with pytest.raises(UsageError, match="not a CueGate cache"):
        KeyValueCache(path)
    assert path.read_bytes() == content


def test_ending_a_dead_run_deletes_only_its_lock_file(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        run = instance.add_run(dg.DagsterRun("job", status=dg.DagsterRunStatus.STARTED))
        (tmp_path / ".runs").mkdir()
        for suffix, content in {"123": "", "456": "notes", "txt": ""}.items():
            (tmp_path / f".runs/{run.run_id}.{suffix}").write_text(content)
        fail_orphaned_runs(instance, tmp_path)
        assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.FAILURE
    assert {path.suffix for path in (tmp_path / ".runs").iterdir()} == {".456", ".txt"}


def test_init_does_not_write_through_a_dangling_link(tmp_path):
    (tmp_path / "cuegate.yaml").symlink_to("elsewhere.yaml")
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 2
    assert not (tmp_path / "elsewhere.yaml").exists()
