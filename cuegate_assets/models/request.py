"""The types exchanged between stages, the engine and backends: requests, replies, failures and completions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from cuegate_assets.video.frames import JpegFrames


class Reply(BaseModel):
    """A reply in JSON. The schema that constrains the model is derived from the subclass."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class FreeTextReply(Reply):
    text: str


class Prose(FreeTextReply):
    """Text that must be there, and whole."""

    text: str = Field(min_length=1)


class Rollout(FreeTextReply):
    """An attempt at a training question. It must hold an answer that the reward can read, right or wrong."""


class EvaluationReply(FreeTextReply):
    """A reply that is to be scored, whatever it is. One that is unfinished is empty, and is not asked for again."""


class Choice(Reply):
    """One of the request's `choices`."""

    answer: str


class ChoiceWithProbabilities(Choice):
    """A choice, with each choice's share of the probability. A server that gives no `logprobs` leaves that empty."""

    shares: SkipJsonSchema[dict[str, float]] = {}


R = TypeVar("R", bound=Reply)
FinishReason = Literal["stop", "length", "filtered", "too_long"]


@dataclass(frozen=True)
class Request(Generic[R]):
    task: str  # the stem of the role's prompt file
    reply: type[R]
    fields: Mapping[str, object] = field(default_factory=dict)
    choices: tuple[str, ...] = ()
    max_tokens: int = 96
    sample: int = 0  # requests that differ only in this index are independent samples
    objections: tuple[str, ...] = ()  # the choices that drop the row; the step fails if every reply is one


@dataclass(frozen=True)
class Form:
    """The server features that a type of request requires."""

    has_schema: bool = False
    max_frames: int = 0
    has_logprobs: bool = False  # its reply is a `ChoiceWithProbabilities`
    has_presence_penalty: bool = False  # its reply is `Prose`


class FailureReason(StrEnum):
    PROMPT_TOO_LONG = auto()
    MALFORMED_REPLY = auto()
    REQUEST_FAILED = auto()
    UNREADABLE = auto()


@dataclass(frozen=True)
class Failure:
    """A failure that affects one row only. An error that affects the whole step raises `CueGateError` instead."""

    reason: FailureReason
    detail: str = ""
    is_transient: bool = False  # caused by a server, network or disk, so the next run retries


@dataclass(frozen=True)
class ModelBackendRequest:
    """A rendered request, as passed to a backend."""

    text: str
    schema: dict[str, Any] | None
    max_tokens: int
    presence_penalty: float
    seed: int
    affinity: int  # calls with equal values share a prompt prefix, so they are routed to one replica
    frames: JpegFrames | None = None
    scored_choices: tuple[str, ...] = ()  # the choices whose probabilities are requested


@dataclass(frozen=True)
class Completion:
    """A backend's raw model output, before parsing and validation."""

    text: str
    finish: FinishReason
    prompt_tokens: int = 0
    output_tokens: int = 0
    reasoning: str = ""  # the model's thinking, if the server returns it separately
    shares: dict[str, float] | None = None  # the probability of each of the call's `scored_choices`


class ModelBackend(Protocol):
    startup_duration_s: float  # model load time, which is excluded from the throughput measurement

    async def request_completion(self, call: ModelBackendRequest) -> Completion | Failure: ...

    async def close(self) -> None: ...
