"""The text of a pydantic validation error, for settings, records and requests."""

import reprlib

from pydantic_core import ErrorDetails

from cuegate_assets.common.urls import redact_url_credentials_in_text

_UNQUOTED_TYPES = ("extra_forbidden", "value_error")
_SECRET_FIELDS = frozenset({"api_key_env", "base_url", "dask_scheduler", "extra_body", "vllm_args"})


def describe_validation_error(error: ErrorDetails) -> str:
    """Return `error` as "<field path>: <message>, got <value>". A value that could be a secret is omitted.

    That includes the value of an unknown key. A validator's own message already states its value.
    """
    message = "it should have named fields" if error["type"] == "model_type" else error["msg"]
    value, may_be_secret = error["input"], not _SECRET_FIELDS.isdisjoint(error["loc"])
    if isinstance(value, str | int | float | None) and not may_be_secret and error["type"] not in _UNQUOTED_TYPES:
        message += f", got {reprlib.repr(redact_url_credentials_in_text(value) if isinstance(value, str) else value)}"
    return ": ".join(filter(None, [".".join(map(str, error["loc"])), message.removeprefix("Value error, ")]))
