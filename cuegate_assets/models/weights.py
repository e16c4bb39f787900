"""Inspects a model's files, in a local directory or on the Hugging Face Hub. Nothing here downloads weights."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.files import get_file_stat
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.progress import log_info, track_progress
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.video.decoder_pool import DecoderPool

_MB = 10**6
_MODEL_FILE_SUFFIXES = (".safetensors", ".bin", ".gguf", ".json", ".jinja")  # weights, configs and chat templates


def _list_local_model_files(model: ModelSettings) -> list[str]:
    directory = Path(model.model)
    return sorted(path.name for path in directory.glob("[!.]*") if path.suffix in _MODEL_FILE_SUFFIXES)


def get_weights_file_stats(model: ModelSettings) -> object:
    """Return the revision and the stat of each local file: a cheap value that changes with the weights."""
    return [
        model.revision,
        *((name, get_file_stat(Path(model.model, name))) for name in _list_local_model_files(model)),
    ]


def compute_weights_hash_or_revision(model: ModelSettings, decoders: DecoderPool) -> str | None:
    """Return the hash of the local files or the Hub revision, or None if the model's directory is missing."""
    if files := _list_local_model_files(model):
        return compute_digest(decoders.hash_files(Path(model.model), files, "the model's files"))
    return None if Path(model.model).is_absolute() else model.revision or "main"


@contextmanager
def _translate_model_file_errors(model: ModelSettings) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError) as error:
        raise UsageError(
            f"Cannot read the files of {model.model}: {str(error).splitlines()[0]} Check the name. A model that is "
            "not in the Hugging Face cache needs the network, and a private one needs $HF_TOKEN."
        ) from None


def _read_model_json_file(model: ModelSettings, name: str) -> Any:
    if Path(model.model).is_dir():
        return json.loads(Path(model.model, name).read_bytes())

    return json.loads(Path(hub.hf_hub_download(model.model, name, revision=model.revision)).read_bytes())


def read_config(model: ModelSettings) -> dict[str, Any]:
    """Return the model's parsed `config.json`."""
    with _translate_model_file_errors(model):
        return dict(_read_model_json_file(model, "config.json"))


def get_weights_size_bytes(model: ModelSettings) -> int:
    """Return the total size in bytes of the model's safetensors files."""
    if Path(model.model).is_dir():
        return sum(path.stat().st_size for path in Path(model.model).glob("*.safetensors"))

    cached_path = hub.try_to_load_from_cache(model.model, "model.safetensors", revision=model.revision)
    if isinstance(cached_path, str):
        return Path(cached_path).stat().st_size
    with _translate_model_file_errors(model):
        try:
            return int(_read_model_json_file(model, "model.safetensors.index.json")["metadata"]["total_size"])
        except hub.errors.EntryNotFoundError:
            url = hub.hf_hub_url(model.model, "model.safetensors", revision=model.revision)
            return hub.get_hf_file_metadata(url).size or 0


def _count_downloaded_bytes(model: ModelSettings) -> int:

    total_bytes = 0
    for path in Path(hub.constants.HF_HUB_CACHE, f"models--{model.model.replace('/', '--')}", "blobs").glob("*"):
        if file_stat := get_file_stat(path):  # None if the download finished and was renamed meanwhile
            total_bytes += file_stat.size
    return total_bytes


async def _report_model_download_progress(model: ModelSettings) -> None:
    with suppress(UsageError):  # the model loader reports a more specific error
        initial_bytes, total_bytes = (
            _count_downloaded_bytes(model),
            await asyncio.to_thread(get_weights_size_bytes, model),
        )
        if Path(model.model).is_dir() or initial_bytes >= total_bytes:
            return
        log_info(f"Downloading {model.model}: {(total_bytes - initial_bytes) // _MB:,} MB")
        with track_progress(f"Downloading {model.model}", (total_bytes - initial_bytes) // _MB, "MB") as tracker:
            while (downloaded_bytes := _count_downloaded_bytes(model)) < total_bytes:
                tracker.done = max(0, downloaded_bytes - initial_bytes) // _MB
                await asyncio.sleep(0.5)


@asynccontextmanager
async def report_model_startup(model: ModelSettings, message: str) -> AsyncIterator[None]:
    """Log `message` and report the model's startup and download progress, whichever process downloads it."""
    log_info(message)
    with track_progress(f"Starting {model.model}"):
        download_tracker = asyncio.create_task(_report_model_download_progress(model))
        try:
            yield
        finally:
            download_tracker.cancel()
            await asyncio.wait([download_tracker])
