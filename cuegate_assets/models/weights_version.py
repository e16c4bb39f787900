"""Identifies the weights behind a model name, where a server's `root` or a Hub commit does."""

from pathlib import Path

import huggingface_hub as hub

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.interruption import run_interruptible_coroutine
from cuegate_assets.common.progress import log_info
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.reply_cache import ReplyCache

_HUB_TIMEOUT_S = 5


def fetch_weights_ids(model: ModelSettings) -> dict[str, str]:
    """Return the root or commit that each source reports now. A source that is down or reports none is omitted."""
    if model.backend == "endpoint":
        from cuegate_assets.models.backends.transport import fetch_replica_weights_paths  # aiohttp is slow to import

        return run_interruptible_coroutine(fetch_replica_weights_paths(model))
    if Path(model.model).is_dir() or Path(model.model).is_absolute():  # identified by the hash of its files
        return {}
    commit = _fetch_hub_commit(model) or _get_cached_hub_commit(model)
    return {"the Hub": commit} if commit else {}


def fetch_weights_id(role: str, model: ModelSettings) -> str | None:
    """Return the root or commit of the weights, or None if it is unknown. Raise if replicas disagree."""
    weights_ids = fetch_weights_ids(model)
    if len(set(weights_ids.values())) > 1:
        listing = ", ".join(f"{url} has {root!r}" for url, root in weights_ids.items())
        raise UsageError(
            f"The replicas in models.{role}.base_url serve different weights as {model.model}: {listing}. "
            "Start all of them from the same path or repository."
        )
    return next(iter(weights_ids.values()), None)


def hash_weights_id(weights_id: str) -> str:
    """Return the version that is stored in place of `weights_id`, which may be a path on the server."""
    return compute_digest(weights_id)[:16]


class ServedWeightsVersionTracker:
    """The weights that one role uses during one step, and the cache key suffix of their replies.

    If the source is down or reports nothing, they are the weights that the role last used.
    """

    def __init__(self, role: str, model: ModelSettings, cache: ReplyCache, reply_kinds: set[str]) -> None:
        """`reply_kinds` are the cache kinds of the role's replies."""
        self._role, self._model = role, model
        # A root cannot be compared with a commit, so each has its own history.
        scope = (model.model, model.revision, "root" if model.backend == "endpoint" else "commit")
        initial_key, last_key = (
            compute_digest("initial weights version", scope),
            compute_digest("last weights version", scope, role),
        )
        initial_version, last_version = cache.get_value(initial_key), cache.get_value(last_key)
        weights_id = fetch_weights_id(role, model)
        self.version: str = hash_weights_id(weights_id) if weights_id else last_version or ""
        if self.version and self.version != last_version:
            has_unversioned_replies = not last_version and not reply_kinds.isdisjoint(cache.count_entries_by_kind())
            if not initial_version:
                # Replies without a suffix belong to the initial version. The last download is their likeliest source.
                downloaded_commit = _get_cached_hub_commit(model) if has_unversioned_replies else None
                initial_version = hash_weights_id(downloaded_commit) if downloaded_commit else self.version
            cache.store_values("weights", {initial_key: initial_version, last_key: self.version})
            if has_unversioned_replies and self.version == initial_version:
                log_info(
                    f"The {role}'s cached replies do not record their weights, and are now attributed to "
                    f"{weights_id!r}. If other weights produced them, give the model a new name in models.{role}."
                )
            elif last_version or has_unversioned_replies:
                log_info(f"The {role}'s weights changed to {weights_id!r}. Replies of other weights are not reused.")
        self.key_suffix = f"-{self.version}" if self.version and self.version != initial_version else ""

    def raise_if_server_weights_changed(self, url: str, root: str) -> None:
        """Raise if the replica at `url` reports a `root` other than the one that this step caches replies under."""
        if self.version and hash_weights_id(root) != self.version:
            raise UsageError(
                f"The {self._role}'s server at {url} changed the weights of {self._model.model} to {root!r} "
                "during the step. Run again to use them, or restore the previous weights."
            )


def _fetch_hub_commit(model: ModelSettings) -> str | None:

    try:
        url = hub.hf_hub_url(model.model, "config.json", revision=model.revision)
        return hub.get_hf_file_metadata(url, timeout=_HUB_TIMEOUT_S).commit_hash
    except Exception:  # the types depend on the HTTP library of the installed huggingface_hub
        return None


def _get_cached_hub_commit(model: ModelSettings) -> str | None:
    """Return the commit in the local Hugging Face cache, which is the one that loads offline."""
    if model.backend == "endpoint":
        return None

    try:
        path = hub.try_to_load_from_cache(model.model, "config.json", revision=model.revision)
    except ValueError:  # not a repository name
        return None
    return Path(path).parent.name if isinstance(path, str) else None
