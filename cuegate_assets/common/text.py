"""Text sanitizing and word matching that both datasets share. Each function runs in linear time."""

import functools
import re

import snowballstemmer

MIN_SECRET_LENGTH = 8  # a shorter key is a placeholder, such as EMPTY
REDACTED_EMAIL = "[REDACTED_EMAIL]"
# jo@example.org, but not a file such as Screen@2x.mov
EMAIL_PATTERN = re.compile(
    r"(?<![A-Za-z0-9._%+-])[A-Za-z0-9._%+-]++@(?:[A-Za-z0-9-]{1,63}+\.){1,8}"
    r"(?!(?i:mov|mkv|webm|avi|ts|mts|mpg|mpeg|flv|wmv|ogv|gif|png|jpg|jpeg)\b)[A-Za-z]{2,24}(?![A-Za-z0-9])"
)
# Terminal control characters, and the surrogate escapes in a file name that is not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
MEDIA_TAG_PATTERN = r"<(video|image|audio)>"  # verl splits a prompt at these, and expects a media entry for each
# Special tokens that a trainer does not treat as text. The pattern is valid in both `re` and Polars.
_CONTROL_TOKEN_PATTERNS = (
    MEDIA_TAG_PATTERN,
    r"</?think>|◁/?think▷",
    r"<[|\uff5c][^\s<>]+>|<[^\s<>]+[|\uff5c]>",  # Qwen, Llama 3, GLM, Phi, Kimi, DeepSeek
    r"<(?:start|end|begin)_of_[a-z_]{1,32}>|<(?:image|audio|video)_soft_token>|<unused[0-9]{1,4}>",  # Gemma
    r"<(?:fake_token_around_image|global-img|row_[0-9]_col_[0-9])>",  # Idefics, SmolVLM
    r"</?(?:img|IMG_CONTEXT|image|video|image_id|slice|im_start|im_end|im_patch)>",  # InternVL, MiniCPM, LLaVA
    r"</?(?:s|bos|eos|pad|unk|sop|eop|tool_call|tool_response|extra_id_[0-9]{1,3}|seed:[a-z_]{1,32})>|<</?SYS>>",
    r"\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|IMG|IMG_BREAK|IMG_END|[gs]MASK)\]",  # Mistral
)
CONTROL_TOKEN = re.compile("|".join(_CONTROL_TOKEN_PATTERNS))
STOP_WORDS = frozenset(
    {"a", "an", "the", "of", "in", "on", "at", "to", "is", "are", "was", "were", "be", "and", "or", "with"}
    | {"it", "its", "his", "her", "their", "he", "she", "they", "that", "this", "for", "from", "by", "as", "s"}
)
_NEGATION = re.compile(r"\b(?:not|no|never|none|nothing|nobody|neither|without|cannot)\b|n['’]t\b", re.IGNORECASE)


def redact_emails(text: str) -> str:
    """Return `text` with each e-mail address replaced by `REDACTED_EMAIL`."""
    return EMAIL_PATTERN.sub(REDACTED_EMAIL, text) if "@" in text else text


def sanitize_model_text(text: str) -> str:
    """Return a model's `text` on one line, without e-mail addresses or control tokens. A media tag keeps its name."""
    # No token contains whitespace, so the padding prevents the remainder of nested tokens from forming a new one.
    return " ".join(CONTROL_TOKEN.sub(r" \1 ", redact_emails(text)).split())


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped, so that a terminal displays them literally."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0]).strip("'"), text)


def split_casefolded_words(text: str) -> list[str]:
    """Return the case-folded alphanumeric words of `text`."""
    return re.findall(r"[^\W_]+", text.casefold())


@functools.lru_cache(maxsize=2**16)
def _stem_word(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))


def extract_word_stems(text: str) -> set[str]:
    """Return the word stems of `text`, without stop words. "slices", "sliced" and "slicing" share one stem."""
    return {_stem_word(word) for word in split_casefolded_words(text) if word not in STOP_WORDS}


def normalize_phrase_text(text: str) -> str:
    """Return the words of `text` with a space on each side, so that a substring test matches only whole words."""
    return f" {' '.join(split_casefolded_words(text))} "


def contains_phrase(text: str, phrase: str) -> bool:
    """Return whether `text` contains `phrase` as whole words, ignoring case."""
    return normalize_phrase_text(phrase) in normalize_phrase_text(text)


def contains_negation_word(text: str) -> bool:
    return _NEGATION.search(text) is not None


def quote_excerpt(text: str, max_length: int = 240) -> str:
    """Return `text` quoted and escaped on one line. If it exceeds `max_length`, its middle is elided."""
    if len(text) > max_length:
        text = f"{text[: max_length // 2]} … {text[-max_length // 2 :]}"
    return repr(text)
