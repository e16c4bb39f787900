"""Scripted models that answer requests about the synthetic stories, with configurable error rates."""

import base64
import functools
import io
import json
import math
import re
from collections import Counter
from dataclasses import dataclass

from PIL import Image

from cuegate_assets.common.hashing import create_rng, is_in_hash_based_sample
from cuegate_assets_tests.support.stories import (
    MAX_SCENES,
    SCENE_NAME_PATTERN,
    SHARED_LOCATION,
    STATEMENT_TEMPLATES,
    SUBJECTS,
    VALUES_BY_KIND,
    compute_question_total,
    evaluate_condition,
    extract_details,
    get_prior_rank,
    get_prior_weight,
    get_scene_truth,
    is_hard_story,
    read_scene_code_from_jpeg,
    scene_matches_name,
)

# Standard deviations of a model's priors around the true ones: in log odds, and in ranks within a story.
_VALUE_PRIOR_NOISE, _STORY_PRIOR_NOISE = 0.3, 2.5


@functools.lru_cache(maxsize=2**15)
def parse_captions(text):
    """Return the subject, location, details and secondary subjects (key `too`) of each caption in `text`."""
    captions = []
    for caption in text.split("It shows the ")[1:]:
        context = {"setting": SHARED_LOCATION} if f"in the {SHARED_LOCATION}" in caption else {}
        context["too"] = re.findall(r"The (\w+) is seen too", caption.split("\n")[0])
        captions.append(
            {"subject": re.match(r"\w+", caption)[0], **context, **dict(extract_details(caption.split("\n")[0]))}
        )
    return captions


def estimate_value_weight(model, statement, value):
    """Return the prior weight that `model`, without the video, gives `value` in the gap of `statement`."""
    ((kind, _),) = extract_details(statement.replace("___", value))
    return get_prior_weight(kind, value) * math.exp(
        create_rng("feels", model, statement, value).gauss(0, _VALUE_PRIOR_NOISE)
    )


def estimate_story_rank(model, name):
    """Return the rank in a story that `model`, without the video, predicts for `name`."""
    return (get_prior_rank(name) if name in SUBJECTS else 0) + create_rng("expects", model, name).gauss(
        0, _STORY_PRIOR_NOISE
    )


class ReplyWithLogprobs(str):
    """A reply text with `logprobs`, in which each choice is one token."""

    def __new__(cls, weights, prefix="", suffix=""):
        best, total = max(weights, key=weights.get), sum(weights.values())
        reply = super().__new__(cls, prefix + _format_answer(best) + suffix)
        top_logprobs = [{"token": value, "logprob": math.log(weight / total)} for value, weight in weights.items()]
        answer = {"token": best, "logprob": math.log(weights[best] / total), "top_logprobs": top_logprobs}
        prefix_token, suffix_token = (
            {"token": text, "logprob": 0} for text in (prefix + '{"answer": "', '"}' + suffix)
        )
        reply.weights, reply.logprobs = weights, {"content": [prefix_token, answer, suffix_token]}
        return reply

    def with_surrounding_text(self, prefix, suffix):
        return ReplyWithLogprobs(self.weights, prefix, suffix)


def get_answer_choices(body):
    return body["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"]


def _parse_gap_question(text):
    """Return the statement with a gap in the prompt `text`, followed by its two candidate values."""
    statement = re.search(r"^(?:Statement: |Claim: )?(.*___.*)", text, re.MULTILINE)[1]
    return statement, *re.search(r'it "(.+?)" or "(.+?)"\?', text).groups()


def _format_answer(value):
    return json.dumps({"answer": value})


def _parse_option_letters(text):
    """Return the letter of each option in `text`, keyed by the option's text."""
    return {option: letter for letter, option in re.findall(r"^([A-Z])\. (.*)", text, re.MULTILINE)}


def get_request_prompt(body):
    content = body["messages"][0]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


def extract_request_jpegs(body):
    content = body["messages"][0]["content"]
    urls = (
        [part[part["type"]]["url"] for part in content[:-1] if part["type"] != "text"]
        if content[0] != str(content[0])
        else []
    )
    return [base64.b64decode(data) for url in urls for data in url.split(",")[1:]]


def count_video_tokens(body):
    """Return the video tokens of the request `body` as Qwen counts them: one per 32×32 pixels per frame pair."""
    if not (jpegs := extract_request_jpegs(body)):
        return 0
    width, height = Image.open(io.BytesIO(jpegs[0])).size
    return math.ceil(len(jpegs) / 2) * width * height // 32**2


_TASK_BY_PROMPT_PREFIX = {
    "This is a test of the connection": "handshake",
    "Describe what": "caption",
    "You turn the caption": "propose",
    "A video that you cannot see has": "story",
    "What does this video show": "recognise",
    "Does any frame": "spot",
    "Fill a gap using": "check",
    "You cannot see the video that": "guess",
    "Fill the gap from": "verify",
    "You rule on two": "rule",
    "Use the video": "solve",
    "This claim is about": "guess_hop",
    "Classify a question about": "answer_type",
    "A student must answer a question by": "subject",
    "You cannot see the video. You get": "read_cue",
    "A student answers": "leak",
    "Answer a question about": "guess_answer",
}


def identify_task(body):
    """Return the name of the task that sent the request `body`, judging by its prompt. The default is "answer"."""
    text = get_request_prompt(body)
    if text.startswith("These frames run"):
        return "point" if "when and where the evidence is" in text else "cue"
    if text.endswith("Yes or No, or a count."):
        return "choose"
    if text.startswith("These are the captions of a video's segments"):
        return "locate" if "\nThe second: " in text else "name"
    return next((task for prefix, task in _TASK_BY_PROMPT_PREFIX.items() if text.startswith(prefix)), "answer")


@dataclass
class ScriptedModels:
    """A server script that dispatches each request to its `reply_to_<task>` method.

    Errors are seeded by the fact, not the request, so retrying or reordering requests does not remove them.
    """

    caption_error_rate: float = 0
    verifier_error_rate: float = 0
    judge_error_rate: float = 0
    judge_accepts_both_rate: float = 0  # the fraction of facts for which the judge accepts both values
    easy_question_fraction: float = 0.05
    caption_suffix: str = ""

    def __call__(self, body):
        task = identify_task(body)
        return getattr(self, f"reply_to_{task}")(get_request_prompt(body), body)

    def _read_scene_codes(self, body):
        return list(map(read_scene_code_from_jpeg, extract_request_jpegs(body)))

    def reply_to_handshake(self, text, body):
        return _format_answer("ready") if "response_format" in body else "OK."

    def get_captioned_scene(self, code):
        """Return the scene `code` as its captions describe it, including their errors."""
        captioned = dict(get_scene_truth(code))
        for kind, values in {**VALUES_BY_KIND, "subject": SUBJECTS}.items():
            if is_in_hash_based_sample(self.caption_error_rate, "caption", code, kind):
                captioned[kind] = create_rng("wrong", code, kind).choice(
                    [other for other in values if other != captioned[kind]]
                )
        return captioned

    def reply_to_caption(self, text, body):
        """Describe the scene with the most frames, and mention each other scene that has at least two."""
        (code, _), *others = Counter(self._read_scene_codes(body)).most_common()
        captioned = self.get_captioned_scene(code)
        kinds = [kind for kind in STATEMENT_TEMPLATES if kind != "direction" or is_hard_story(code // MAX_SCENES)]
        details = (
            "T" + STATEMENT_TEMPLATES[kind].format(subject=captioned["subject"], value=captioned[kind])[1:] + "."
            for kind in kinds
        )
        opening = f"It shows the {captioned['subject']}" + (
            f" in the {SHARED_LOCATION}." if "setting" in captioned else "."
        )
        mentions = (
            f"The {self.get_captioned_scene(other)['subject']} is seen too."
            for other, frame_count in others
            if frame_count > 1
        )
        return " ".join([opening, *details, *mentions]) + self.caption_suffix

    def reply_to_name(self, text, body):
        """Name each scene by its subject, or sometimes by its location, which ambiguously matches every scene."""
        segments = []
        for number, captioned in enumerate(parse_captions(text), 1):
            is_ambiguous = "setting" in captioned and is_in_hash_based_sample(0.3, "lazy", captioned)
            name = f"the {SHARED_LOCATION if is_ambiguous else captioned['subject']}"
            segments.append({"segment": number, "name": name, "spare": f"a wild {captioned['subject']}"})
        return json.dumps({"segments": segments})

    def reply_to_locate(self, text, body):
        captions, _, question = text.partition("\n\nFor each of two")
        numbered = list(enumerate(parse_captions(captions), 1))
        first, second = (
            [n for n, captioned in numbered if scene_matches_name(captioned, name) or name in captioned["too"]]
            for name in SCENE_NAME_PATTERN.findall(question)
        )
        return json.dumps({"first": first, "second": second})

    def reply_to_story(self, text, body):
        ranks = [estimate_story_rank(body["model"], name) for name in SCENE_NAME_PATTERN.findall(text)]
        return json.dumps({"order": sorted(range(1, len(ranks) + 1), key=lambda number: ranks[number - 1])})

    def reply_to_propose(self, text, body):
        count, caption = re.search(r"Write up to (\d+) facts.*Its caption:\n(.*)", text, re.DOTALL).groups()
        sentences = caption.splitlines()[:-1]
        subject, proposal_rng = SCENE_NAME_PATTERN.search(sentences[0])[0], create_rng("propose", caption)
        first_mentions = {}
        for number, sentence in enumerate(sentences, 1):
            for kind, value in extract_details(sentence):
                first_mentions.setdefault(kind, (number, value))
        allowed_kinds = [kind for kind in first_mentions if f"- {kind}:" in text]
        deprioritized_kind = proposal_rng.choice(["colour", "text"])  # the prompt allows at most one of the two
        kinds = sorted(
            proposal_rng.sample(allowed_kinds, len(allowed_kinds)), key=lambda kind: kind == deprioritized_kind
        )[: int(count)]
        facts = [
            {
                "sentence": first_mentions[kind][0],
                "kind": kind,
                "statement": STATEMENT_TEMPLATES[kind].format(subject=subject, value=first_mentions[kind][1]),
                "value": first_mentions[kind][1],
                "false_values": proposal_rng.sample(
                    [value for value in VALUES_BY_KIND[kind] if value != first_mentions[kind][1]], 3
                ),
            }
            for kind in kinds
        ]
        return json.dumps({"facts": facts})

    def reply_to_check(self, text, body):
        statement, *values = _parse_gap_question(text)
        captions = parse_captions(re.search(r"Caption: (.*)", text)[1])
        stated = [
            value
            for value in values
            if any(evaluate_condition(statement.replace("___", value), [caption]) for caption in captions)
        ]
        is_named = any(scene_matches_name(caption, SCENE_NAME_PATTERN.search(statement)[0]) for caption in captions)
        return _format_answer("both" if len(stated) == 2 else next(iter(stated), "other" if is_named else "neither"))

    def reply_to_guess(self, text, body):
        statement = re.search(r"Statement: (.*)", text)[1]
        return ReplyWithLogprobs(
            {value: estimate_value_weight(body["model"], statement, value) for value in get_answer_choices(body)}
        )

    def reply_to_recognise(self, text, body):
        ((code, _),) = Counter(self._read_scene_codes(body)).most_common(1)
        *names, none_option = letters = _parse_option_letters(text)
        recognized_names = [name for name in sorted(names) if self._recognizes_name(code, name)]
        best = min(
            recognized_names,
            key=lambda name: (SHARED_LOCATION in name, self.get_captioned_scene(code)["subject"] not in name),
            default=none_option,
        )
        return _format_answer(letters[best])

    def reply_to_spot(self, text, body):
        *names, none_option = letters = _parse_option_letters(text)
        recognized_names = (
            name
            for code in dict.fromkeys(self._read_scene_codes(body))
            for name in sorted(names)
            if self._recognizes_name(code, name)
        )
        return _format_answer(letters[next(recognized_names, none_option)])

    def _recognizes_name(self, code, name):
        """Return whether the verifier recognizes `name` in the scene `code`.

        Its errors are the worst case: it misses what is present, and confirms the subject of a wrong caption.
        """
        target = SCENE_NAME_PATTERN.search(name)[0]
        is_present, is_error = (
            scene_matches_name(get_scene_truth(code), target),
            is_in_hash_based_sample(self.verifier_error_rate, "sees", code, name),
        )
        return is_present != is_error if is_present or target == self.get_captioned_scene(code)["subject"] else False

    def reply_to_verify(self, text, body):
        statement, *values = _parse_gap_question(text)
        codes = list(dict.fromkeys(self._read_scene_codes(body)))
        true_values = [
            value
            for value in values
            if evaluate_condition(statement.replace("___", value), list(map(get_scene_truth, codes)))
        ]
        if is_in_hash_based_sample(self.verifier_error_rate, "verify", codes, statement):
            # Worst-case error: prefer the false value that a wrong caption states.
            captioned_values = [value for code in codes for value in self.get_captioned_scene(code).values()]
            false_values = [value for value in values if value not in true_values]
            return _format_answer(
                next((value for value in false_values if value in captioned_values), min(false_values))
            )
        return _format_answer(true_values[0] if true_values else "unclear")

    def reply_to_rule(self, text, body):
        captions, (statement, *values) = parse_captions(text), _parse_gap_question(text)
        if is_in_hash_based_sample(self.judge_accepts_both_rate, "yes", captions, statement):
            return _format_answer("both")
        stated = [
            value
            for value in values
            if any(evaluate_condition(statement.replace("___", value), [caption]) for caption in captions)
        ]
        if len(stated) != 1:
            return _format_answer("both" if stated else "neither")
        is_error = is_in_hash_based_sample(self.judge_error_rate, "rule", captions, statement)
        return _format_answer(next(value for value in values if (value in stated) != is_error))

    def reply_to_solve(self, text, body):
        scenes = list(map(get_scene_truth, dict.fromkeys(self._read_scene_codes(body))))
        success_probability = (
            1
            if is_in_hash_based_sample(self.easy_question_fraction, "easy", text)
            else 0.75 * create_rng("skill", text).random()
        )
        is_error = not is_in_hash_based_sample(success_probability, body["seed"])
        total = compute_question_total(text, lambda condition: bool(evaluate_condition(condition, scenes)) != is_error)
        return f"So the total is \\boxed{{{total}}}"

    def reply_to_guess_hop(self, text, body):
        return _format_answer(create_rng("blind", text).choice(["true", "false"]))

    def reply_to_cue(self, text, body):
        return json.dumps({"cue": "Look at the middle of the picture near the end."})

    def reply_to_answer_type(self, text, body):
        return _format_answer("other")

    def reply_to_subject(self, text, body):
        return json.dumps({"subject": "the cook's hands"})

    def reply_to_point(self, text, body):
        times = body["response_format"]["json_schema"]["schema"]["properties"]["start"]["enum"]
        return json.dumps({"start": times[len(times) // 2], "end": times[-1], "region": "lower left"})

    def reply_to_choose(self, text, body):
        return _format_answer(get_answer_choices(body)[0])

    def reply_to_read_cue(self, text, body):
        return _format_answer("cannot tell")

    def reply_to_leak(self, text, body):
        return _format_answer("points")

    def reply_to_guess_answer(self, text, body):
        return _format_answer(get_answer_choices(body)[0])

    def reply_to_answer(self, text, body):
        return "Yes"
