"""Synthetic story videos with known ground truth. Each frame encodes its scene's code as a barcode.

A story whose id is below `FIRST_HARD_STORY_ID` is a sequence of distinct three-second scenes. The others, the hard
stories, have the difficulties of real footage: shots of up to a minute, recurring scenes, dissolves, one location
throughout, and an order and values that are partly predictable.
"""

import functools
import io
import itertools
import re
from typing import NamedTuple

import numpy as np
from PIL import Image

from cuegate_assets.common.hashing import create_rng, is_in_hash_based_sample
from cuegate_assets_tests.support.rendering import BARCODE_BITS, draw_barcode, encode_video_file, read_barcode

_split_words = str.split
SCENE_DURATION_S, FPS, MAX_SCENES = 3, 4, 32
FIRST_HARD_STORY_ID = 100_000
SUBJECTS = _split_words(
    "fox heron badger otter llama gecko walrus finch lemur bison camel moose tapir koala puffin yak "
    "zebra toad stork shrew raven quail panda newt mole lynx jackal hare goat ferret donkey crab"
)
SHARED_LOCATION = "kitchen"
VALUES_BY_KIND = {
    "colour": _split_words(
        "red blue green yellow orange purple pink brown grey white black beige teal amber ivory gold"
    ),
    "object": _split_words(
        "kettle umbrella lantern rope apple drum basket hammer pillow anchor flag spoon kite book map"
    ),
    "action": _split_words(
        "jumping singing digging waving rolling sleeping climbing dancing eating sliding typing rowing"
    ),
    "text": _split_words("EXIT OPEN SALE STOP NORTH HOTEL TAXI CAFE PIER GATE DOCK SLOW BANK PARK FERRY MUSEUM"),
    "position": _split_words("bridge roof ladder shore hill porch raft stage track balcony dune ledge lawn kerb"),
    "direction": _split_words("leftward rightward upward downward forward backward"),
}
STATEMENT_TEMPLATES = {
    "colour": "the {subject} is coloured {value}",
    "object": "the {subject} holds a {value}",
    "action": "the {subject} keeps {value}",
    "text": "the sign reads {value}",
    "position": "the {subject} is on the {value}",
    "direction": "the {subject} moves {value}",
}
_KIND_BY_PHRASE = {
    **{"coloured": "colour", "holds": "object", "keeps": "action", "reads": "text"},
    **{"is on the": "position", "moves": "direction"},
}
DETAIL_PATTERN = re.compile(rf"({'|'.join(_KIND_BY_PHRASE)}) (?:a/an |an? )?(\w+)")
SCENE_NAME_PATTERN = re.compile(rf"\b(?:{'|'.join([*SUBJECTS, SHARED_LOCATION])})\b")
_VARIABLE_KINDS = ("action", "position", "direction")  # these values may differ when a scene recurs
_RECURRENCE_FRACTION, _DISSOLVE_PROBABILITY, _SHARED_LOCATION_PROBABILITY = 1 / 3, 0.25, 0.2
_DISSOLVE_S = 2
# Calibrated so that the prior predicts an order correctly 80% of the time, and a value 70% of the time.
_ORDER_NOISE, _VALUE_SKEW = 7.5, 0.8


class StoryShot(NamedTuple):
    subject: str
    seconds: float
    starts_with_dissolve: bool


def is_hard_story(story_id):
    return story_id >= FIRST_HARD_STORY_ID


def has_shared_location(story_id):
    return is_hard_story(story_id) and is_in_hash_based_sample(_SHARED_LOCATION_PROBABILITY, "setting", story_id)


def get_prior_rank(subject):
    """Return the expected rank of `subject` in a hard story's order."""
    return SUBJECTS.index(subject)


def get_prior_weight(kind, value):
    """Return the frequency of `value` relative to the other values of `kind`."""
    return (1 + VALUES_BY_KIND[kind].index(value)) ** -_VALUE_SKEW


@functools.lru_cache(maxsize=2**12)
def generate_hard_shots(story_id):
    """Return the shots of the hard story `story_id`, in playback order."""
    shot_rng = create_rng("shots", story_id)
    distinct_subjects = shot_rng.sample(SUBJECTS, shot_rng.randint(9, 14))
    distinct_subjects.sort(key=lambda subject: get_prior_rank(subject) + shot_rng.gauss(0, _ORDER_NOISE))
    subjects = list(distinct_subjects)
    for subject in shot_rng.sample(distinct_subjects, round(len(distinct_subjects) * _RECURRENCE_FRACTION)):
        valid_indices = [
            index for index in range(len(subjects) + 1) if subject not in subjects[max(0, index - 1) : index + 1]
        ]
        subjects.insert(shot_rng.choice(valid_indices), subject)
    # Durations range from 3 s to 60 s, with a median of about 6.5 s.
    return [
        StoryShot(name, round(3 * 20 ** (shot_rng.random() ** 2)), shot_rng.random() < _DISSOLVE_PROBABILITY)
        for name in subjects
    ]


@functools.lru_cache(maxsize=2**15)
def get_scene_truth(code):
    """Return the true subject and details of the scene whose barcode is `code`."""
    story_id, scene_index = divmod(code, MAX_SCENES)
    if not is_hard_story(story_id):
        details = {kind: create_rng("truth", code, kind).choice(values) for kind, values in VALUES_BY_KIND.items()}
        return {"subject": create_rng("cast", story_id).sample(SUBJECTS, len(SUBJECTS))[scene_index], **details}
    truth = {"subject": generate_hard_shots(story_id)[scene_index].subject}
    for kind, values in VALUES_BY_KIND.items():
        has_changed = kind in _VARIABLE_KINDS and is_in_hash_based_sample(0.5, "changes", code, kind)
        value_rng = create_rng("truth", story_id, truth["subject"], kind, scene_index if has_changed else None)
        truth[kind] = value_rng.choices(values, [get_prior_weight(kind, value) for value in values])[0]
    return truth | {"setting": SHARED_LOCATION} if has_shared_location(story_id) else truth


def get_story_scenes(story_id, scenes=6):
    """Return the ground truth of each scene of `story_id`. `scenes` is the scene count unless the story is hard."""
    count = len(generate_hard_shots(story_id)) if is_hard_story(story_id) else scenes
    return [get_scene_truth(story_id * MAX_SCENES + index) for index in range(count)]


def _render_background(story_id, size):
    """Return a pattern unique to `story_id`. Without it, all stories would be detected as near-duplicates."""
    blocks = np.random.default_rng(story_id).integers(0, 2, (12, 8), np.uint8) * 255
    return np.asarray(Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST).convert("RGB"))


def _render_scene_frame(code, brightness, size):
    """Return a frame with two barcodes: the low half of `code` at the top, the high half flipped at the bottom."""
    high, low = divmod(code, 2**BARCODE_BITS)
    background = (0.4 * brightness + 0.6 * _render_background(code // MAX_SCENES, size)).astype(np.uint8)
    return draw_barcode(low, draw_barcode(high, background)[::-1])


def _render_hard_story_frames(story_id, size):
    shots = generate_hard_shots(story_id)
    levels = [128 if has_shared_location(story_id) else (30, 220)[index % 2] for index in range(len(shots))]
    for index, shot in enumerate(shots):
        brightness = np.full(shot.seconds * FPS, levels[index])
        if shot.starts_with_dissolve and index:
            brightness[: _DISSOLVE_S * FPS] = np.linspace(levels[index - 1], levels[index], _DISSOLVE_S * FPS)
        for level, frames in itertools.groupby(brightness):
            yield from [_render_scene_frame(story_id * MAX_SCENES + index, level, size)] * len(list(frames))


def render_story(path, story_id, scenes=6, size=(64, 64)):
    if is_hard_story(story_id):
        return encode_video_file(
            path,
            enumerate(_render_hard_story_frames(story_id, size)),
            FPS,
            options={"preset": "ultrafast", "crf": "20"},
        )
    stills = (_render_scene_frame(story_id * MAX_SCENES + index, (30, 220)[index % 2], size) for index in range(scenes))
    return encode_video_file(
        path, enumerate(still for scene_still in stills for still in [scene_still] * SCENE_DURATION_S * FPS), FPS
    )


def render_concatenated_stories(path, story_ids):
    """Write the hard stories in `story_ids` consecutively to one video at `path`."""
    frames = (frame for story_id in story_ids for frame in _render_hard_story_frames(story_id, (64, 64)))
    return encode_video_file(path, enumerate(frames), FPS, options={"preset": "ultrafast", "crf": "20"})


def read_scene_code(frame):
    return read_barcode(frame[::-1]) << BARCODE_BITS | read_barcode(frame)


@functools.lru_cache(maxsize=2**16)
def read_scene_code_from_jpeg(jpeg):
    return read_scene_code(np.asarray(Image.open(io.BytesIO(jpeg))))


def extract_details(text):
    """Return the (kind, value) pair of each detail that `text` states."""
    return [(_KIND_BY_PHRASE[phrase], value) for phrase, value in DETAIL_PATTERN.findall(text)]


def scene_matches_name(scene_truth, name):
    """Return whether `name` is the subject or the location of `scene_truth`."""
    return name in (scene_truth["subject"], scene_truth.get("setting"))


def evaluate_condition(condition, scenes):
    """Return whether `condition` is true of `scenes`, in that order.

    Return None if a name matches no scene, or if the scenes that match give different results.
    """
    if details := extract_details(condition):
        ((kind, value),) = details
        name = SCENE_NAME_PATTERN.search(condition, condition.index("scene with"))[0]
        outcomes = {scene_truth[kind] == value for scene_truth in scenes if scene_matches_name(scene_truth, name)}
    else:
        first_indices, second_indices = (
            [index for index, scene_truth in enumerate(scenes) if scene_matches_name(scene_truth, name)]
            for name in SCENE_NAME_PATTERN.findall(condition)
        )
        outcomes = {first_index < second_index for first_index in first_indices for second_index in second_indices}
    return outcomes.pop() if len(outcomes) == 1 else None


class ParsedHop(NamedTuple):
    """One hop, parsed from the question's text alone."""

    conditions: list[str]
    then_value: int
    else_value: int
    route: tuple[str, int] | None  # the variable and the value that select the first condition


def parse_question_hops(question):
    """Return the hops of `question`, keyed by their variable's letter."""
    hops = {}
    for letter, text in re.findall(r"^([A-H]): (.*)", question, re.MULTILINE):
        values = re.findall(r"\b([A-H]) = (\d+)", text)
        conditions = [clause for clause in re.split(r"[,;.]", text) if SCENE_NAME_PATTERN.search(clause)]
        route = next(((other_letter, int(value)) for other_letter, value in values if other_letter != letter), None)
        hops[letter] = ParsedHop(
            conditions, *(int(value) for assigned_letter, value in values if assigned_letter == letter), route
        )
    return hops


def compute_question_total(question, evaluate):
    """Return the total of `question` when `evaluate` gives the truth value of each condition on the route."""
    values = {}
    for letter, hop in parse_question_hops(question).items():
        uses_first_condition = hop.route is None or values[hop.route[0]] == hop.route[1]
        values[letter] = (
            hop.then_value if evaluate(hop.conditions[0 if uses_first_condition else 1]) else hop.else_value
        )
    return eval(re.search(r"What is (.*)[?]", question)[1], {}, values)
