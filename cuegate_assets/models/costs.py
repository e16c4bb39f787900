"""The cost of requests: their count, tokens, time and money."""

from dataclasses import dataclass

from cuegate_assets.config.models import ModelPrice

_MILLION, _SECONDS_PER_HOUR = 1e6, 3600


@dataclass(frozen=True)
class TokenUsage:
    """A number of requests, with their prompt and output tokens."""

    requests: float = 0
    prompt_tokens: float = 0
    output_tokens: float = 0

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        return TokenUsage(
            self.requests + other.requests,
            self.prompt_tokens + other.prompt_tokens,
            self.output_tokens + other.output_tokens,
        )

    def __mul__(self, factor: float) -> "TokenUsage":
        return TokenUsage(self.requests * factor, self.prompt_tokens * factor, self.output_tokens * factor)

    def subtract_clamped(self, other: "TokenUsage") -> "TokenUsage":
        """Return this usage minus `other`, with each count clamped at zero."""
        difference = self + other * -1
        return TokenUsage(
            max(0, difference.requests), max(0, difference.prompt_tokens), max(0, difference.output_tokens)
        )

    @property
    def tokens(self) -> float:
        return self.prompt_tokens + self.output_tokens


@dataclass(frozen=True)
class RoleCost:
    """The actual or estimated cost of one role."""

    role: str
    usage: TokenUsage
    seconds: float | None  # None if the model's speed was never measured
    price: ModelPrice | None
    is_upper_bound: bool = False
    has_token_counts: bool = True  # False if no build has measured one of the role's tasks

    @property
    def hours(self) -> float | None:
        return None if self.seconds is None else self.seconds / _SECONDS_PER_HOUR

    @property
    def money(self) -> float | None:
        """The monetary cost, or None if the price, the tokens, or the hours of an hourly price are unknown."""
        if self.price is None or not self.has_token_counts or (self.price.hour and self.hours is None):
            return None
        token_cost = self.usage.prompt_tokens * self.price.prompt + self.usage.output_tokens * self.price.output
        return token_cost / _MILLION + self.price.hour * (self.hours or 0)
