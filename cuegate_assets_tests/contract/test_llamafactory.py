"""Contract test of the export against LLaMA-Factory's loader. `make contract-llamafactory` runs it."""

import json
import subprocess
from pathlib import Path

import av
import pytest

pytestmark = pytest.mark.contract
_SFT_ARGUMENTS = "--stage sft --do_train true --template qwen3_vl_nothink --use_cpu true --report_to none"


def test_llamafactory_reads_every_frame_and_every_reply(built, trainer_bin, trainer_model, tmp_path):
    results = [
        built.localize_dataset(name, tmp_path / "local", format="llamafactory") for name in ("multihop", "streaming")
    ]
    command = [trainer_bin / "python", Path(__file__).with_name("load_in_llamafactory.py"), *results[-1].arguments]
    command += [*_SFT_ARGUMENTS.split(), "--model_name_or_path", trainer_model, "--output_dir", tmp_path / "run"]
    loaded_rows = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    rows = [json.loads(line) for result in results for line in next(iter(result.row_counts)).read_text().splitlines()]
    for loaded_row, row in zip(loaded_rows, rows, strict=True):
        with av.open(row["videos"][0]) as clip:
            stream = clip.streams.video[0]
            assert loaded_row["grid"] == [stream.frames // 2, stream.height // 16, stream.width // 16]
            assert f"<{float((stream.frames - 1.5) / stream.average_rate):.1f} seconds>" in loaded_row["text"]
        assert loaded_row["reply"].startswith(row["messages"][1]["content"])
