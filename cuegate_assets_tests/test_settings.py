from pathlib import Path

import pytest
import yaml

import cuegate_assets
from cuegate_assets.common.errors import UsageError
from cuegate_assets.config.sections import StrictSettingsBase
from cuegate_assets.settings import DEMO_CONFIG, load_settings

REPOSITORY_ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("multihop: {videos: nowhere}", "multihop.videos: no such directory"),
        ("multihop: {vidoes: .}", "multihop: unknown key 'vidoes'. Did you mean 'videos'?"),
        ("multihop: {videos: ., policy: {fps: fast}}", "multihop.policy.fps: Input should be a valid number"),
        ("streaming: {video_root: ., annotations: [gone.jsonl]}", "streaming.annotations.0.path: no such file"),
        ("multihop: {videos: .}\nmodels: {judge: {model: m}}", "models.judge: backend 'endpoint' requires base_url"),
        ("multihop: {videos: .}\nmodels: {juge: {model: m, backend: vllm}}", "models.juge"),
        ("multihop: {videos: .}\nmodels: {judge: {model: m, api_key: SECRET}}", "Did you mean 'api_key_env'?"),
        ("multihop: {videos: .}\nmodels: {judge: {model: m, base_url: 'http://u:SECRET@h/v1'}}", "through api_key_env"),
        ("multihop: {videos: .}\nmodels: {judge: {model: m, backend: vllm, api_key_env: sk-SECRET}}", "api_key_env"),
        ("multihop: {videos: .}\noutput: o\nmultihop: {videos: ..}", "duplicate key 'multihop' on line 3"),
        ("multihop:\n  videos: .\n  videos: ..", "duplicate key 'videos' on line 3"),
        ("multihop: {videos: .}\noutput: $NOT_SET/out", "output: the environment variable NOT_SET is not set"),
        ("", "add a multihop or a streaming section"),
        ("multihop: [", "not valid YAML"),
    ],
)
def test_settings_error_names_file_key_and_fix(tmp_path, text, expected_message):
    (path := tmp_path / "cuegate.yaml").write_text(text)
    with pytest.raises(UsageError) as error:
        load_settings(path)
    assert str(path) in str(error.value)
    assert expected_message in str(error.value)
    assert "SECRET" not in str(error.value)


def test_environment_variable_in_path_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRATCH", str(tmp_path / "scratch"))
    (path := tmp_path / "cuegate.yaml").write_text("multihop: {videos: .}\noutput: ${SCRATCH}/out")
    assert load_settings(path).output == tmp_path / "scratch/out"


def test_paths_resolve_from_settings_file_with_bom_and_crlf(tmp_path):
    (tmp_path / "v").mkdir()
    (path := tmp_path / "cuegate.yaml").write_bytes(b"\xef\xbb\xbfmultihop:\r\n  videos: v/\r\n")
    settings = load_settings(path)
    assert (settings.multihop.videos, settings.output) == (tmp_path / "v", tmp_path / "out")


@pytest.mark.parametrize(
    "profile",
    [*sorted(REPOSITORY_ROOT.glob("configs/*.yaml")), Path(cuegate_assets.__file__).with_name("starter.yaml")],
    ids=lambda path: path.stem,
)
def test_every_profile_is_valid_when_its_input_paths_exist(tmp_path, profile):
    if profile.resolve() == DEMO_CONFIG.resolve():
        assert load_settings(profile).multihop.videos.is_dir()
        return
    raw_settings = yaml.safe_load(profile.read_text())
    streaming = raw_settings["streaming"]
    for directory in (raw_settings["multihop"]["videos"], streaming["video_root"]):
        (tmp_path / directory).mkdir(exist_ok=True)
    files = [entry if isinstance(entry, str) else entry["path"] for entry in streaming["annotations"]]
    for file in files + [entry["annotations"] for entry in streaming.get("benchmarks", [])]:
        (tmp_path / file).touch()
    (tmp_path / "cuegate.yaml").write_text(profile.read_text())
    assert load_settings(tmp_path / "cuegate.yaml").get_model_settings("blind_solver")


def list_class_hierarchy(section):
    return [
        section,
        *(descendant for subclass in section.__subclasses__() for descendant in list_class_hierarchy(subclass)),
    ]


def test_settings_doc_lists_every_key():
    settings_doc, sections = (
        (REPOSITORY_ROOT / "docs/settings.md").read_text(),
        list_class_hierarchy(StrictSettingsBase),
    )
    assert [key for section in sections for key in section.model_fields if key not in settings_doc] == []


@pytest.mark.parametrize(
    ("model", "expected_suffix"),
    [
        ({"retries": "many"}, "integer, got 'many'"),
        ({"api_key": "sk-secret"}, "unknown key 'api_key'. Did you mean 'api_key_env'?"),
        ({"extra_body": "sk-secret"}, "models.default.extra_body: Input should be a valid dictionary"),
    ],
)
def test_validation_error_states_value_unless_it_may_be_secret(tmp_path, model, expected_suffix):
    models = {"default": {"model": "m", "base_url": "http://127.0.0.1:1/v1", **model}}
    (tmp_path / "cuegate.yaml").write_text(yaml.safe_dump({"multihop": {"videos": "."}, "models": models}))
    with pytest.raises(UsageError) as raised:
        load_settings(tmp_path / "cuegate.yaml")
    assert str(raised.value).endswith(expected_suffix)
