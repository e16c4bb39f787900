import pytest

from cuegate_assets.orchestration.in_process import _open_dagster_instance
from cuegate_assets.orchestration.instance import create_dagster_home


@pytest.mark.parametrize("name", ["run[1]", "run*"])
def test_telemetry_is_disabled_in_directory_with_glob_characters(tmp_path, name):
    with _open_dagster_instance(create_dagster_home(tmp_path / name)) as instance:
        assert not instance.telemetry_enabled
