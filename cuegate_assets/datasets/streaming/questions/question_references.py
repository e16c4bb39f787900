"""What a question refers to outside its window: a source time, the start or the whole past, or an earlier question.

The phrase patterns cover English and Chinese. A clock time such as 0:45 is recognised in any language.
"""

import re
from collections.abc import Sequence

import polars as pl

from cuegate_assets.datasets.streaming.schemas import StoredAnswerOption

# Patterns for Polars, which matches in linear time and has no lookaround.
_VIDEO = r"(?:video|clip|stream|livestream|recording|footage|film|movie|episode|broadcast)"
_START_PATTERNS = (
    r"\bvery (?:start|beginning|first)\b",
    r"\b(?:at|in|from|since|near|during|towards?|back (?:to|on)|recalling|reviewing) the (?:start|beginning|outset)"
    r"(?:\s*[,.?;:]|\s*$| (?:of|and|or|until|till|to|up|when|what|who|how|is|was|were|did)\b)",
    rf"\b(?:start|beginning|opening|first (?:half|part)) of (?:the|this) {_VIDEO}\b",
    rf"\b{_VIDEO}(?:['’]s)? (?:first )?(?:start(?:s|ed)?|beg[aiu]n(?:s|ning)?|open(?:s|ed|ing))\b",
    rf"\bearly (?:on )?in (?:the|this) {_VIDEO}\b",
    r"\b(?:first|opening|initial) (?:[\w.]+ )?(?:seconds|minutes?)\b",
    r"\b(?:first|opening|initial) (?:scene|frame|moments|credits)\b|\bopening (?:shot|sequence|title)\b",
    r"[开開][头頭场場]|片[头頭]|[一最刚剛][开開]始|最初|(?:视频|影片)的?[开開]始",
)
_WHOLE_PAST_PATTERNS = (
    r"\b(?:so|thus) far\b|\b(?:until|till|up to|by) (?:now|this (?:point|moment))\b",
    rf"\b(?:entire|whole|full|(?:throughout|over the course of) (?:the|this)) {_VIDEO}\b",
    rf"\b(?:at any (?:point|time)|in total|altogether) (?:in|during) (?:the|this) {_VIDEO}\b",
    r"\b(?:back (?:at|on|over)|reflecting on|reviewing) the (?:entire|whole)\b|\bhow many times [^.?]*\bin total\b",
    r"\bhow many times (?:has|have|had)\b|\b(?:has|have) (?:\w+ ){1,4}ever\b",
    r"(?:目前|现在|現在|迄今)[为為]止|截至目前|整[个個段](?:视频|影片)|全程",
)
# "The start of the sentence" is a location.
_SPATIAL_START = r"(?i)\b(?:start|beginning) of (?:the|this|a) (?:word|sentence|text|line|row|list|queue|path|track)\b"
_FOLLOW_UP_PATTERNS = (
    r"\b(?:previous|preceding|prior|earlier|above|(?:my|your) (?:last|first)) (?:question|answer|query)s?\b",
    r"\b(?:in|from|of|as|to|on) (?:the )?(?:last|first|second|third|fourth) (?:two )?questions?\b",
    r"\b(?:in|from) question (?:#|no\. ?)?[0-9]\b|\bquestion (?:above|before this)\b|\baforementioned\b",
    r"\b(?:just|previously|earlier|above)[ -](?:mentioned|discussed|referred to|asked about)\b",
    r"\b(?:mentioned|discussed|referred to|asked about) (?:earlier|before|previously|above|just now)"
    r"\s*(?:[,.?]|\w+ing\b)",
    r"\b(?:i|we|you) (?:just |previously )?(?:mentioned|asked about|identified|referred to|talked about)\b",
    r"[上前]一?[个個道]?[问問][题題]|[上前]一[题題]|(?:刚才|之前|前面)(?:的问题|提到|问到)",
)
# A question of a quiz or an interview that the video itself shows.
_QUESTION_IN_VIDEO = (
    r"(?i)\b(?:questions?|answers?) (?:(?:that )?(?:is|was) )?(?:shown|displayed|written|appear\w*|(?:asked|posed) by"
    r"|(?:on|in|of) (?:the )?(?:screen|board|slide|card|quiz|test|exam|interview))\b"
    r"|\b(?:respond\w*|repl\w+|react\w*|answer(?:s|ed)?) to the \w+ question"
)
_QUOTATION = r'"[^"]*"|“[^”]*”|「[^」]*」|\B\'[^\']*\'\B'

# Patterns for `re`, which is slower and sees only the rows that match `_TIME_PREFILTER`.
_NUMBER_WORDS = {"a": 1, "an": 1} | {
    word: value
    for words, step in (
        ("one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen", 1),
        ("ten twenty thirty forty fifty sixty seventy eighty ninety", 10),
    )
    for value, word in zip(range(step, 100, step), words.split(), strict=False)
}
_UNIT_WORD = r"(?:sec(?:ond)?|min(?:ute)?|hour)s?(?:[^a-z]|$)"
_TIME_PREFILTER = (
    rf"[0-9]:[0-9]|[0-9](?:st|nd|rd|th)?[ -]?(?:[smh][^a-z]|s$|{_UNIT_WORD}|[秒分])|(?:second|minute) [0-9]",
    rf"\b(?:{'|'.join(word for word in _NUMBER_WORDS if word != 'a')})[ -]{_UNIT_WORD}",
    rf"\ba-{_UNIT_WORD}|\ba (?:sec|min(?:ute)?|hour)s?\b",  # "a second" is rarely a time
)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "秒": 1, "分": 60}
_DIGITS = r"(?<![\d.:])\d{1,6}(?:\.\d{1,6})?"
_UNIT = r"(?:(?:seconds?|secs?|minutes?|mins?|hours?|s|m(?= ?\d+ ?s)|h(?= ?\d+ ?m))(?![a-z/])|秒钟?|分钟|分(?=\d+秒))"
_WORD = rf"\b(?!a second)(?:{'|'.join(_NUMBER_WORDS)})"
_TERM = re.compile(rf"({_DIGITS}(?:st|nd|rd|th)?|{_WORD}(?:-{_WORD})?(?=[ -]))[ -]?({_UNIT})")
_DURATION = rf"(?:{_TERM.pattern}(?: ?(?:and |to )?{_TERM.pattern}){{0,3}})"
_CLOCK = re.compile(r"(?<![\d:.])(?:(\d{1,2}):)?(\d{1,3}):([0-5]\d(?:\.\d{1,6})?)(?![\d:])")
_TIMESTAMP = re.compile(
    r"(?:\b(?:at|around|until|between|from|timestamp|time) (?:about |around |approximately |roughly |the )?"
    rf"|\bt ?= ?|[第在])(?:{_DIGITS} ?(?:s ?)?(?:-|–|to|and|到|至) ?)?{_DURATION}"
    r"(?! (?:ago|before|after|later|earlier|per))"
    rf"|{_DURATION}(?: mark\b| into (?:the|this) {_VIDEO}| in[,?]|[时处])"
)
_NUMBERED_UNIT = re.compile(rf"\b(?:at|around|from|until) (second|minute) ({_DIGITS})")
_LOOKBACK = re.compile(rf"{_DURATION}(?: ago\b|之?前)|\b(?:last|past|previous) {_DURATION}")
_DISPLAY = r"\b(?:clock|watch|timer|stopwatch|countdown|scoreboard|alarm|score|ratio|verse)\b"
# A time of day, or what a display in the video reads.
_DISPLAYED_TIME = re.compile(
    r"\d(?<![\d:.]\d)[\d:.]{0,8} ?(?:[ap]\.?m\b|o['’]clock|on the (?:\w+ )?(?:clock|timer))"
    rf"|(?:{_DISPLAY} (?:(?:is|was|stands|stood|stops|stopped|(?:re)?sets?|counts|counted|goes|went|down|up) ){{1,2}}"
    rf"(?:at |from |to )?|{_DISPLAY} (?:of |hits |reaches |reached |strikes |turns )?"
    r"|\b(?:shows?|showed|showing|reads?|reading|displays?|displayed|displaying|says?) |显示为?)"
    r"\d[\d:.]{0,8}(?: (?:to|and) \d[\d:.]{0,8})?"
)
_DISPLAY_OR_DURATION = re.compile(
    rf"{_DISPLAY}|\btime (?:is|was|does|did) (?:it|shown|displayed)|\bhow (?:long|much)\b"
)
_ASKS_WHEN = re.compile(r"\bwhen (?:do|does|did|is|was|were|are)\b|\b(?:what|which) (?:time|moment|point|second)|何时")


def _match_any_pattern(text: pl.Expr, patterns: Sequence[str]) -> pl.Expr:
    # ASCII word boundaries keep the fast engine in use on non-ASCII text.
    return text.str.to_lowercase().str.contains("|".join(patterns).replace(r"\b", r"(?-u:\b)"))


def _select_stem_without_quotations() -> pl.Expr:
    return pl.col("stem").str.replace_all(_QUOTATION, " ")


def is_follow_up_question() -> pl.Expr:
    """Match the rows whose `stem` refers to an earlier question or its answer."""
    return _match_any_pattern(
        _select_stem_without_quotations().str.replace_all(_QUESTION_IN_VIDEO, " "), _FOLLOW_UP_PATTERNS
    )


def _parse_duration(phrase: str) -> float:
    """Return the seconds in a phrase such as "2 min 5 s". Of a range such as "5 s to 9 s", return the end."""
    seconds_by_unit = {}
    for number, unit in _TERM.findall(phrase.rpartition(" to ")[2]):
        value = (
            float(number.rstrip("stndrh"))
            if number[0].isdigit()
            else sum(map(_NUMBER_WORDS.__getitem__, number.split("-")))
        )
        seconds_by_unit[unit[0]] = value * _UNIT_SECONDS[unit[0]]
    return sum(seconds_by_unit.values())


def extract_video_timestamps_s(text: str) -> list[float]:
    """Return the source times in seconds that lowercase `text` names, without durations and displayed times."""
    text = _DISPLAYED_TIME.sub(" ", text)
    return [
        *(3600 * int(hours or 0) + 60 * int(minutes) + float(rest) for hours, minutes, rest in _CLOCK.findall(text)),
        *(_parse_duration(match[0]) for match in _TIMESTAMP.finditer(text)),
        *(float(number) * _UNIT_SECONDS[unit[0]] for unit, number in _NUMBERED_UNIT.findall(text)),
    ]


def _find_latest_mentioned_timestamp(stem: str, options: list[StoredAnswerOption], answer: str) -> float | None:
    """Return the latest source time in `stem` or the correct option, 0 if only other options name one, or None."""
    times = extract_video_timestamps_s(stem)
    prefix = "at " if _ASKS_WHEN.search(stem) else ""  # makes a bare "15 s" a time instead of a duration
    for option in () if _DISPLAY_OR_DURATION.search(stem) else options:
        text = re.sub(_QUOTATION, " ", option["text"].lower())
        if not _DISPLAY_OR_DURATION.search(text):
            times += [time if option["label"] == answer else 0.0 for time in extract_video_timestamps_s(prefix + text)]
    return max(times, default=None)


def _parse_lookback_seconds(stem: str) -> float:
    """Return how many seconds before the query time `stem` refers to, as in "2 minutes ago"."""
    return max((_parse_duration(match[0]) for match in _LOOKBACK.finditer(stem)), default=0.0)


def add_time_reference_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with `named_time_s`, `lookback_s` and `asks_about_start`, which also covers the whole past."""
    stem = _select_stem_without_quotations()
    candidates = rows.with_row_index().filter(_match_any_pattern(pl.col("question"), _TIME_PREFILTER))
    values = candidates.select("index", stem.str.to_lowercase(), "options", "ground_truth").iter_rows()
    times = pl.DataFrame(
        [
            (index, _find_latest_mentioned_timestamp(text, options, answer), _parse_lookback_seconds(text))
            for index, text, options, answer in values
        ],
        {"index": pl.get_index_type(), "named_time_s": pl.Float64, "lookback_s": pl.Float64},
        orient="row",
    )
    asks_about_start = _match_any_pattern(
        stem.str.replace_all(_SPATIAL_START, "_"), _START_PATTERNS + _WHOLE_PAST_PATTERNS
    )
    flags = rows.with_columns(asks_about_start=asks_about_start).with_row_index()
    return flags.join(times, "index", "left", maintain_order="left").drop("index")
