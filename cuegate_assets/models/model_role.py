"""The implementation of `Role`: a model's settings and prompts, and its requests in one step."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from cuegate_assets.common.code_version import compute_code_version
from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.interruption import run_interruptible_coroutine
from cuegate_assets.common.progress import track_progress
from cuegate_assets.config.models import ModelSettings, RoleName
from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.models.costs import TokenUsage
from cuegate_assets.models.engine import ModelRequestEngine, RoleRequestDependencies
from cuegate_assets.models.prompts import load_prompts, render_prompt
from cuegate_assets.models.replies import parse_reply
from cuegate_assets.models.request import ModelBackend
from cuegate_assets.models.request_stats import RequestStats, RoleRequestUsage
from cuegate_assets.models.role import Ask, Item, T
from cuegate_assets.models.runtime import PipelineRunResources
from cuegate_assets.models.weights import get_weights_file_stats
from cuegate_assets.models.weights_version import ServedWeightsVersionTracker, fetch_weights_ids, hash_weights_id
from cuegate_assets.video.frames import Clip


class RoleModelClient:
    """A model in one role. `map` may be called between `begin_step` and `validate_step_and_get_usage`."""

    _runtime: PipelineRunResources

    def __init__(
        self,
        name: RoleName,
        settings: DatasetIndependentSettings,
        tasks: Sequence[str] = (),
        prompts: Path | None = None,
    ) -> None:
        """Load the role's prompts, only those of `tasks` if given. `prompts` is a directory of additional ones."""
        self.name, self.settings = name, settings
        self.prompts = load_prompts(name, settings.built_in_prompts, settings.prompts)
        if prompts:
            self.prompts |= load_prompts(name, [prompts])
        if missing_tasks := [task for task in tasks if task not in self.prompts]:
            raise UsageError(
                f"Prompt file {name}/{missing_tasks[0]}.txt not found. Add it to the stage's `prompts` directory."
            )
        if tasks:
            self.prompts = {task: self.prompts[task] for task in tasks}
        self._stats: RequestStats | None = None
        self._weights: ServedWeightsVersionTracker | None = None

    @property
    def has_model(self) -> bool:
        return self.settings.get_model_settings(self.name) is not None

    @property
    def model(self) -> ModelSettings:
        if model := self.settings.get_model_settings(self.name):
            return model
        raise UsageError(f"No model is set for the {self.name}. Add models.{self.name} or models.default.")

    @property
    def version(self) -> str:
        """A hash of the model settings, weights, prompts and code that can affect a reply."""
        model = self.settings.get_model_settings(self.name)
        return compute_digest(
            model and (model.reply_affecting_settings, get_weights_file_stats(model)),
            self.prompts,
            compute_code_version(render_prompt, parse_reply),
        )

    def fetch_weights_versions(self) -> set[str]:
        """Return the weights versions that the model's replicas or the Hub report now, which may be none."""
        return set(map(hash_weights_id, fetch_weights_ids(self.model).values()))

    def build_model_metadata(self) -> dict[str, Any]:
        """Return the model settings and prompt hashes for table metadata and dataset cards, or {} without a model."""
        if not (model := self.settings.get_model_settings(self.name)):
            return {}
        description = model.reply_affecting_settings | {"model": model.public_model_name}
        if model.extra_body:  # hashed, since it may contain an account name or an API key
            description["extra_body"] = compute_digest(model.extra_body)[:8]
        if model.revision:
            description["revision"] = model.revision
        return description | {"prompts": {task: compute_digest(text)[:8] for task, text in self.prompts.items()}}

    def get_reply_cache_kind(self, task: str) -> str:
        """Return the cache kind of the replies to `task` under the current model settings and prompt."""
        return f"{self.name}/{task}/{compute_digest(self.model.reply_affecting_settings, self.prompts[task])[:8]}"

    @property
    def throughput_cache_key(self) -> str:
        """The cache key of the current model's measured throughput in this role."""
        return compute_digest(
            "speed", self.name, self.model.reply_affecting_settings, self.model.backend, self.model.gpus
        )

    def map(
        self,
        work: Callable[[Ask, Item], Awaitable[T]],
        items: Sequence[Item],
        clip: Callable[[Item], Clip] | None = None,
    ) -> list[T]:
        """Run `work` on `items` concurrently and return the results in order. See `Role.map`."""
        if not items:
            return []
        self._stats = self._stats or RequestStats(self.name, self.model.max_failed_share)
        cache_kinds = {task: self.get_reply_cache_kind(task) for task in self.prompts}
        cache, decoders = self._runtime.reply_cache, self._runtime.decoders
        self._weights = self._weights or ServedWeightsVersionTracker(
            self.name, self._model_with_runtime_urls, cache, set(cache_kinds.values())
        )
        engine_config = RoleRequestDependencies(
            self.model,
            self.prompts,
            cache_kinds,
            self.throughput_cache_key,
            self._weights.key_suffix,
            self._start_backend,
            self._stats,
        )

        async def run_engine() -> list[T]:
            with track_progress(f"Asking the {self.name}", unit="requests") as progress:
                return await ModelRequestEngine(engine_config, cache, decoders, progress).map_items_concurrently(
                    work, items, clip
                )

        return run_interruptible_coroutine(run_engine())

    def begin_step(self, runtime: PipelineRunResources) -> None:
        """Reset the request statistics and the weights version, and use `runtime` from now on."""
        self._runtime = runtime
        self._stats = self._weights = None

    @property
    def _model_with_runtime_urls(self) -> ModelSettings:
        return self.model.model_copy(update={"base_url": self._runtime.base_urls.get(self.name, self.model.base_url)})

    def get_step_usage(self) -> tuple[TokenUsage, float]:
        """Return the token usage of uncached requests since `begin_step`, and their duration in seconds."""
        if not self._stats:
            return TokenUsage(), 0
        task_usages = (
            TokenUsage(counts["requests"], counts["prompt_tokens"], counts["output_tokens"])
            for counts in self._stats.usage.values()
        )
        return sum(task_usages, TokenUsage()), self._stats.duration_s

    def validate_step_and_get_usage(self) -> RoleRequestUsage:
        """Validate the replies since `begin_step`, cache permanent failures, and return the usage per task."""
        if not self._stats:
            return RoleRequestUsage({})
        self._stats.validate_replies_and_cache_failures(self._runtime.reply_cache)
        return RoleRequestUsage(self._stats.usage, self._weights.version if self._weights else None)

    def _start_backend(self) -> ModelBackend:
        # Lazy imports, so that a command that sends no request does not load a backend.
        match self.model.backend:
            case "endpoint":
                from cuegate_assets.models.backends.endpoint import EndpointBackend
                from cuegate_assets.models.backends.transport import ServerReplica

                assert self._weights is not None
                replicas = [ServerReplica(url) for url in self._model_with_runtime_urls.base_url]
                return EndpointBackend(
                    self.name,
                    self._model_with_runtime_urls,
                    replicas,
                    verify_root=self._weights.raise_if_server_weights_changed,
                )
            case "vllm":
                from cuegate_assets.models.backends.vllm.launch import plan_vllm_launch
                from cuegate_assets.models.backends.vllm.server import VllmServer

                launch = plan_vllm_launch(self.name, self.model, self.settings.frame_policies)
                return VllmServer(self.name, launch, self.settings.output / "logs", self._runtime.loaded_models)
            case "embedded":
                from cuegate_assets.models.backends.embedded.backend import EmbeddedBackend

                return EmbeddedBackend(self.name, self.model, self._runtime.loaded_models)
