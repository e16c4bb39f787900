"""The `vllm` backend, against fake `vllm` and `nvidia-smi` executables."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import yaml

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.models.backends.vllm import supervisor
from cuegate_assets.models.gpus.devices import list_visible_gpus
from cuegate_assets_tests.support.project import SyntheticProject, build_annotation_record
from cuegate_assets_tests.support.waiting import has_process_exited, wait_until


@pytest.fixture
def machine(tmp_path, monkeypatch):
    uuid_prefix, model, start_log = f"GPU-{uuid.uuid4()}", tmp_path / "model", tmp_path / "starts"
    model.mkdir()
    start_log.touch()
    (model / "config.json").write_text('{"num_attention_heads": 8, "vision_config": {}}')
    (tmp_path / "nvidia-smi").write_text(
        f"#!/bin/sh\necho '0, {uuid_prefix}-0f, 81559'; echo '1, {uuid_prefix}-1f, 81559'\n"
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("STARTS", str(start_log))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    class FakeGpuMachine:
        uuid = uuid_prefix

        def create_project(self, directory="project", **settings):
            project = SyntheticProject(tmp_path / directory, None).with_annotation_records(
                [build_annotation_record("a.mp4", time) for time in range(1, 6)]
            )
            command = [sys.executable, "-m", "cuegate_assets_tests.support.fake_vllm"]
            project.raw_settings["models"] = {
                "default": {"backend": "vllm", "model": str(model), "vllm_command": command, **settings}
            }
            return project

        def read_server_starts(self):
            return [json.loads(line) for line in start_log.read_text().splitlines()]

        def are_servers_stopped(self):
            return all(has_process_exited(pid) for start in self.read_server_starts() for pid in start["pids"])

    yield FakeGpuMachine()
    for lock in Path("/tmp").glob(f"cuegate-{uuid_prefix}-*.lock"):
        lock.unlink()


def test_servers_run_sequentially_and_cached_step_starts_none(machine, tmp_path):
    project = machine.create_project(gpus=[1])
    models = project.raw_settings["models"]
    models["judge"] = models["default"] | {"model": str(shutil.copytree(tmp_path / "model", tmp_path / "judge"))}
    project.build_stages("cues")
    writer, judge = machine.read_server_starts()
    assert writer["arguments"][-4:-1] == ["--host", "127.0.0.1", "--port"]
    assert writer["environment"] == {"CUDA_VISIBLE_DEVICES": "1", "VLLM_NO_USAGE_STATS": "1"}
    assert not judge["overlaps"]
    wait_until(machine.are_servers_stopped)
    project.store.get_table_path("cues").unlink()
    assert project.build_stages("cues") == ["cues"]
    assert len(machine.read_server_starts()) == 2


def test_eight_gpu_configuration_starts_each_model_once(machine, tmp_path):
    project = machine.create_project().with_stories(1)
    project.raw_settings["streaming"]["cue_style"] = "pointer"
    fake_settings, config_path = (
        project.raw_settings["models"].pop("default"),
        Path(__file__).parents[2] / "configs/eight_h100.yaml",
    )
    for role, model in yaml.safe_load(config_path.read_text())["models"].items():
        directory = shutil.copytree(tmp_path / "model", tmp_path / model["model"], dirs_exist_ok=True)
        project.raw_settings["models"][role] = model | fake_settings | {"model": str(directory)}
    assert project.run_with_dagster().errors == []
    started_models = [Path(start["arguments"][1]).name for start in machine.read_server_starts()]
    assert started_models == ["Qwen3.5-397B-A17B-FP8", "Qwen3.5-27B", "Qwen3.6-27B", "Qwen3.5-9B", "Qwen3-32B"]
    assert not any(start["overlaps"] for start in machine.read_server_starts())
    assert machine.are_servers_stopped()


@pytest.mark.parametrize(
    ("visible_devices", "expected_indices"),
    [("1,0", [1, 0]), ("{}-1f", [1]), ("{}-0, 1", [0, 1]), ("{}-1abc", []), ("", []), ("2", [])],
)
def test_visible_devices_accepts_indices_and_uuid_prefixes(machine, monkeypatch, visible_devices, expected_indices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices.format(machine.uuid))
    assert [gpu.index for gpu in list_visible_gpus()] == expected_indices


@pytest.mark.parametrize(
    ("memory", "visible_devices", "expected_message"),
    [("[N/A]", "0", r"memory of GPU 0 as \[N/A\]"), ("81559", "MIG-1f2e", "a MIG slice")],
)
def test_unsupported_gpu_raises_descriptive_error(
    machine, tmp_path, monkeypatch, memory, visible_devices, expected_message
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '0, GPU-0f, {memory}'\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    with pytest.raises(CueGateError, match=expected_message):
        list_visible_gpus()


def test_text_only_model_is_rejected_before_any_work(machine, tmp_path):
    (tmp_path / "model/config.json").write_text('{"num_attention_heads": 8}')
    (error,) = machine.create_project().run_with_dagster("cues").errors
    assert "Give models.cue_writer a vision-language model" in str(error)


def test_supervisor_waits_for_slow_worker_to_exit():
    worker = (
        "import os, signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); held = b'x' * 2**29;"
        "print(os.getpid(), flush=True); signal.pause()"
    )
    command = [sys.executable, supervisor.__file__, "sh", "-c", '"$0" -c "$1" & wait', sys.executable, worker]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
    assert not Path(f"/proc/{pid}").exists()


def test_requests_include_data_parallel_rank(machine, tmp_path):
    machine.create_project(vllm_args=["--note-ranks"]).build_stages("cues")
    assert (tmp_path / "ranks").read_text() in ("0", "1", "0 1")


def test_startup_error_includes_server_log(machine):
    with pytest.raises(CueGateError, match=r"(?s)did not start.*CUDA out of memory"):
        machine.create_project(vllm_args=["--fail"]).build_stages("cues")


def test_crashed_server_is_restarted(machine):
    project = machine.create_project(vllm_args=["--crash-once"], retries=50)
    project.build_stages("cues")
    assert project.read_table("cues")["status"].to_list() == ["accepted"] * 5
    assert len(machine.read_server_starts()) == 2  # the judge reuses the restarted server
    wait_until(machine.are_servers_stopped)


def test_killed_run_releases_gpus_to_waiting_run(machine):
    stalled_run = subprocess.Popen(
        machine.create_project("one", vllm_args=["--stall"], gpus=[0, 1]).build_command_line("run", "cues")
    )
    try:
        wait_until(machine.read_server_starts)
        command = machine.create_project("other", gpus=[1, 0]).build_command_line("run", "cues")
        waiting = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert any("Waiting for another run" in line for line in waiting.stderr)
    finally:
        stalled_run.kill()
        stalled_run.wait()
    waiting.communicate(timeout=120)
    assert waiting.returncode == 0
    assert [start["overlaps"] for start in machine.read_server_starts()] == [False] * 2
    wait_until(machine.are_servers_stopped)


def test_oversized_model_fails_plan_and_run_before_any_work(machine, tmp_path):
    with (tmp_path / "model/weights.safetensors").open("wb") as sparse:
        sparse.truncate(200 * 10**9)
    project = machine.create_project()
    for command in ("plan", "run"):
        result = project.run_cli_subprocess(command)
        assert result.returncode == 2
        assert "4 such GPUs, at TP 4" in result.stdout + result.stderr
    assert not project.store.read_all_metadata()
    assert machine.read_server_starts() == []
