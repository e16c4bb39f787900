import html
import json
import time
from email.utils import formatdate
from urllib.parse import quote

import pytest

from cuegate_assets.models.backends.responses import HttpClientError, parse_chat_response

API_KEY = "sk-a/b+c=d&1234"


def parse_json_response(status, body, **options):
    return parse_chat_response(status, json.dumps(body).encode(), **options)


def make_completion(content):
    return {"choices": [{"message": {"content": content}}]}


@pytest.mark.parametrize(
    ("headers", "expected_s"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "0.25"}, 0.25),
        ({"Retry-After": "86400"}, 300),
        ({"Retry-After": "Tue, 03 Mar 2020 10:00:40 GMT", "Date": "Tue, 03 Mar 2020 10:00:00 GMT"}, 40),
        ({"Retry-After": "Tue, 03 Mar 2020 10:00:40 GMT"}, 0),
        *(({"Retry-After": value}, 0) for value in ("", "soon", "nan", "-3", "²")),
    ],
)
def test_retry_after_parses_seconds_and_dates(headers, expected_s):
    assert parse_json_response(429, {}, headers=headers).retry_after_s == expected_s


def test_a_retry_after_date_without_a_date_header_uses_the_local_clock():
    headers = {"Retry-After": formatdate(time.time() + 200, usegmt=True)}
    assert 150 < parse_json_response(429, {}, headers=headers).retry_after_s <= 200


def test_geminis_quota_message_is_transient_and_gives_its_delay():
    details = [{"violations": []}, {"retryDelay": "41.5s"}]
    error = parse_json_response(429, [{"error": {"message": "You exceeded your current quota.", "details": details}}])
    assert (error.is_busy, error.retry_after_s) == (True, 41.5)


def test_a_rate_limit_inside_a_200_is_busy():
    assert parse_json_response(200, {"error": {"code": 429, "message": "limited upstream"}}).is_busy


@pytest.mark.parametrize(
    ("fields", "is_out_of_credit"),
    [
        ({"type": "insufficient_quota", "message": "You exceeded your current quota."}, True),
        ({"type": "tokens", "message": "Request too large for this model: limit 30000, requested 41000."}, False),
    ],
)
def test_quota_and_oversize_429s_are_permanent_errors(fields, is_out_of_credit):
    assert parse_json_response(429, {"error": fields}) == HttpClientError(429, fields["message"], is_out_of_credit)


@pytest.mark.parametrize("thinking", ["Hmm.", [{"type": "text", "text": "Hmm."}]])
def test_content_parts_are_joined_without_the_thinking(thinking):
    parts = [
        {"type": "thinking", "thinking": thinking},
        {"type": "text", "text": "A red "},
        {"type": "reference", "reference_ids": [1]},
        {"type": "text", "text": "cup."},
    ]
    completion = parse_json_response(200, make_completion(parts))
    assert (completion.text, completion.reasoning, completion.finish) == ("A red cup.", "Hmm.", "stop")


def test_a_refusal_part_is_a_filtered_reply():
    assert parse_json_response(200, make_completion([{"type": "refusal", "refusal": "No."}])).finish == "filtered"


ENCODERS = {
    "literal": str,
    "slash": lambda text: text.replace("/", "\\/"),
    "unicode": lambda text: "".join(f"\\u{ord(character):04X}" for character in text),
    "url": lambda text: quote(text, safe=""),
    "url twice": lambda text: quote(quote(text, safe="")),
    "html": lambda text: html.escape(text).replace("/", "&#x2F;"),
    "nested JSON": lambda text: text.replace("/", "\\\\\\/"),
    "url in unicode": lambda text: quote(text, safe="").replace("%", "\\u0025"),
}


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize(
    ("status", "template"),
    [
        (400, '{"error": {"message": "<KEY>"}}'),
        (400, '{"error": {"message": "<KEY>", "code": "context_length_exceeded"}}'),
        (401, '{"detail": {"headers": ["<KEY>"]}}'),
        (500, '{"error": {"message": {"header": "<KEY>"}}}'),
        (200, '{"echo": "<KEY>"}'),
        (200, '{"choices": [{"message": {"content": "<KEY>"}}]}'),
    ],
)
def test_an_echoed_key_is_redacted(encoding, status, template):
    payload = template.replace("KEY", ENCODERS[encoding](API_KEY)).encode()
    assert "<[key]>" in repr(parse_chat_response(status, payload, api_key=API_KEY))


def test_a_key_is_redacted_before_a_long_body_is_truncated():
    payload = f"{'x' * 110}{quote(API_KEY, safe='')}{'y' * 500}".encode()
    assert "sk-a" not in parse_chat_response(502, payload, api_key=API_KEY).detail
