"""Verifies, before any costly work, that a role's model can serve its requests."""

from collections.abc import Collection, Iterator

from pydantic import BaseModel

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.interruption import run_interruptible_coroutine
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.models.backends.handshake import run_endpoint_handshake
from cuegate_assets.models.backends.vllm.launch import plan_vllm_launch
from cuegate_assets.models.model_role import RoleModelClient
from cuegate_assets.models.request import Form
from cuegate_assets.models.weights import read_config
from cuegate_assets.models.weights_version import fetch_weights_id


def validate_role_model_ready(role: RoleModelClient, forms: Collection[Form]) -> str:
    """Raise unless `role` can serve requests of `forms`, and return its model and location. Starts no model."""
    model = role.model
    if model.backend == "endpoint":
        run_interruptible_coroutine(
            run_endpoint_handshake(role.name, model, forms, dict(_iter_max_frames_settings(role.settings)))
        )
        fetch_weights_id(role.name, model)  # raises if the replicas disagree
        return f"{model.model}: {', '.join(model.base_url)}"
    location = "in this process"
    if model.backend == "vllm":
        location = str(plan_vllm_launch(role.name, model, role.settings.frame_policies).placement)
    if any(form.max_frames for form in forms) and "vision_config" not in read_config(model):
        raise UsageError(
            f"{model.model} has no vision_config, so it accepts no video. "
            f"Give models.{role.name} a vision-language model."
        )
    return f"{model.model}: {location}"


def _iter_max_frames_settings(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Yield the dotted key and the value of each frame policy's `max_frames` under `section`."""
    for name, value in section:
        if isinstance(value, FramePolicy):
            yield f"{prefix}{name}.max_frames", value.max_frames
        elif isinstance(value, BaseModel):
            yield from _iter_max_frames_settings(value, f"{prefix}{name}.")
