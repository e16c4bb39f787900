"""Contract test of localized releases against verl's config and dataset class. `make contract-verl` runs it."""

import json
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

from cuegate_assets.settings import DEMO_CONFIG
from cuegate_assets_tests.support.project import build_annotation_record, write_json_lines

pytestmark = pytest.mark.contract


@pytest.mark.parametrize("clips", [True, False])
def test_verl_loads_both_datasets_as_one_list_within_the_printed_lengths(
    copy_of_built, trainer_bin, trainer_model, tmp_path, clips
):
    project, output_directory = copy_of_built, tmp_path / "with space, and comma"
    shutil.copy(DEMO_CONFIG.parent / "videos/stories/eight_scenes.mp4", project.directory / "clips/real.mp4")
    write_json_lines(project.directory / "real.jsonl", [build_annotation_record("real.mp4", 23.5)])
    project.raw_settings["streaming"]["annotations"].append("real.jsonl")
    project.build_stages()
    project.localize_dataset("multihop", output_directory, clips=clips)
    arguments = project.localize_dataset("streaming", output_directory, clips=clips).arguments
    command = [trainer_bin / "python", Path(__file__).with_name("load_in_verl.py"), trainer_model, *arguments]
    train, validation = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    names = ("multihop_train", "streaming_balanced", "streaming_validation")
    rows = pl.concat(pl.read_parquet(output_directory / f"{name}.parquet") for name in names).to_dicts()
    for loaded, row in zip([*train, *validation], rows, strict=True):
        (entry,) = row["videos"]
        assert (loaded["sample_id"], loaded["reward"]) == (row["sample_id"], 1)
        assert loaded["grid"] == [entry["nframes"] // 2, entry["resized_height"] // 16, entry["resized_width"] // 16]
    assert 0 <= min(loaded["spare_tokens"] for loaded in train) < 1024
    assert "<23.2 seconds>" in train[-1]["prompt"]  # the midpoint of the last two frames
