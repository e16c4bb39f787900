import hashlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import psutil
import pytest

from cuegate_assets.config.video import VideoDecodingSettings
from cuegate_assets.settings import DEMO_CONFIG
from cuegate_assets.video import watchdog
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.isolation import run_in_subprocess
from cuegate_assets.video.preflight import preflight_windows
from cuegate_assets.video.probe import TransientDecodeError
from cuegate_assets_tests.support.project import SyntheticProject, build_annotation_record, compute_content_hash

_UNRELIABLE_DECODER = """
import os, time, av
original_open = av.open
def open_unreliably(path, *args, **options):
    if path.endswith("hangs.mkv"):
        time.sleep(600)
    return os._exit(139) if path.endswith("crashes.mkv") else original_open(path, *args, **options)
av.open = open_unreliably
"""


def sleep_with_progress(duration_s):
    for _ in range(10 * duration_s):
        time.sleep(0.1)
        watchdog.reset_timeout()
    return "done"


def test_timeout_resets_while_decoder_makes_progress(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.getcwd(), prepend=os.pathsep)
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(run_in_subprocess, 2, sleep_with_progress, 3).result() == "done"


def test_decoder_hang_or_crash_drops_only_affected_rows(project, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(_UNRELIABLE_DECODER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    clips = ("hangs.mkv", "crashes.mkv", "a.mp4")
    project.with_annotation_records(map(build_annotation_record, clips), clips).raw_settings["decoding"][
        "timeout_s"
    ] = 3
    project.build_stages("grpo")
    assert project.read_table("exclusions").select("reason", "detail").rows() == [
        ("unreadable", "the decoder hung for 3 s"),
        ("unreadable", "the decoder crashed with status 139"),
    ]
    assert project.read_table("grpo")["source_row_id"].to_list() == [2]

    monkeypatch.undo()  # the errors were transient, so the next run retries
    project.build_stages("grpo")
    assert project.read_table("grpo").height == 3


def test_results_are_cached_by_content_hash_and_missing_file_is_not_cached(tmp_path):
    initial_children = set(psutil.Process().children())
    video_path = DEMO_CONFIG.parent / "videos/clips/dog.mp4"
    with closing(DecoderPool(VideoDecodingSettings(), tmp_path)) as decoders:

        def run_preflight(path):
            return decoders.run_jobs_with_cache(
                "", preflight_windows, [DecodeJob(path, compute_content_hash(video_path), ([], 2, 60, 4096))]
            )[0]

        assert isinstance(run_preflight(tmp_path / "unmounted.mp4"), TransientDecodeError)
        # moved.mp4 does not exist, so its result can come only from the cache.
        assert run_preflight(video_path) == run_preflight(tmp_path / "moved.mp4") == []
    assert set(psutil.Process().children()) <= initial_children


def test_dask_output_unchanged_after_worker_is_killed(built, tmp_path, server):
    distributed = pytest.importorskip("distributed")
    project = SyntheticProject(tmp_path, server.url).with_both_datasets()
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        worker_process, killed = psutil.Process(cluster.workers[0].pid), threading.Event()

        def kill_worker_once(body):  # at the first caption, while other segments are being decoded
            if not killed.is_set():
                killed.set()
                worker_process.kill()

        server.inject_fault = kill_worker_once
        project.raw_settings["decoding"] = {"dask_scheduler": cluster.scheduler_address}
        project.build_stages()
        assert killed.is_set()
        assert cluster.scheduler.n_tasks > 20
    assert project.read_data_files() == built.read_data_files()


def test_only_regular_files_are_hashed_and_hashes_are_cached(tmp_path, monkeypatch):
    names = [f"{number}.mp4" for number in range(150)]
    for name in names:
        (tmp_path / name).write_text(name)
    (tmp_path / "folder.mp4").mkdir()
    os.mkfifo(tmp_path / "pipe.mp4")
    expected = {name: hashlib.sha256(name.encode()).hexdigest()[:32] for name in names}
    with closing(DecoderPool(VideoDecodingSettings(), tmp_path)) as decoders:
        assert decoders.hash_files(tmp_path, [*names, "folder.mp4", "pipe.mp4", "missing.mp4"]) == expected

        monkeypatch.setattr("cuegate_assets.video.decoder_pool.compute_file_digest", Mock(side_effect=PermissionError))
        (tmp_path / "forbidden.mp4").write_text("new")
        assert decoders.hash_files(tmp_path, [*names, "forbidden.mp4"]) == expected
