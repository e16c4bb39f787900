"""Coverage-guided fuzzing of the text parsers: `python -m benchmarks.fuzz options|readers|reward [FLAGS]`.

The flags are libFuzzer's, such as `-max_total_time=600 -timeout=1`. Any exception except `UsageError` is a finding.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cuegate_assets"]):
    from cuegate_assets.common.errors import UsageError
    from cuegate_assets.datasets.streaming.annotations.answers import (
        AnswerIndexConvention,
        derive_format_and_ground_truth,
        parse_answer_without_options,
    )
    from cuegate_assets.datasets.streaming.annotations.option_lists import (
        merge_options_into_question,
        parse_option_list,
    )
    from cuegate_assets.datasets.streaming.annotations.question_text import clean_question
    from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
    from cuegate_assets.datasets.streaming.settings import AnnotationFileSettings
    from cuegate_assets.datasets.streaming.stages.annotations import read_annotations
    from cuegate_assets.readers.fields import RecordFieldNameMapping
    from cuegate_assets.readers.records import read_video_paths
    from cuegate_assets.readers.values import parse_time_to_seconds
    from cuegate_assets.reward import compute_score

_TEMP_DIRECTORY = Path(tempfile.mkdtemp())
_NESTED_FIELDS = RecordFieldNameMapping(video="meta.clip", question="qa.text", time="meta.span", ignore=["t"])
_SEED_INPUTS = {
    "options": [
        "Which?\nA. one\nB. two|B",
        "Order? (a) x (b) y|Option 2: y|Option 1: x|Option 2: y",
        "A．x B．y|1",
        "<video>Which?\\nA. x\\nB. y\\nAnswer with the letter.|<answer>B</answer>",
        "How many.A.1.B.2|0:01,5",
    ],
    "readers": [
        '{"video": "a", "question": "Q?", "options": ["x", "y"], "answer": 0, "timestamp": "0:05"}',
        '{"videos": [{"video": "a", "video_end": 3}], "messages": [{"role": "user", "content": "Q?"}], "gt": "No"}',
        '[[{"video_path": "a", "questions": [{"question": "Q?", "options": {"A": "x", "B": "y"}, "answer": "A"}]}]]',
        '{"id": {"speed": [{"question": "Q?", "answer": true}]}}',
        "video,question,answer,a0,a1,options\na,Q?,0,x,y,\"['x', 'y']\"",
        '{"7": {"metadata": {"span": [1, 2]}, "mc_question": [{"question": "Q?", "options": [1, 2], "answer_id": 1}]}}',
        '{"data": [{"video": {"path": "a"}, "question": "Q?", "choices": [{"choice": "x"}], "gt": 1, "end": "1,250"}]}',
        '{"messages": [{"from": "human", "value": [{"type": "video", "video": "//u:p@h/a?sig=1"}], "t": 1}], "gt": 1}',
        '{"meta": {"clip": "a", "span": [1, 2]}, "qa": [{"text": "Q?", "A": "x", "B": "y", "answer": "A"}]}',
        "video;question;answer;options;time\na;Q?;B;['x' 'y'];00:00:01:05",
    ],
    "reward": ["So \\boxed{3 * 5 = 15}", "<think>x</think>The answer is **B**.", "Based on the video, no, it is not."],
}


def fuzz_option_parsers(data: bytes) -> None:
    question, answer, *entries = (data.decode(errors="replace") + "|").split("|")
    assert len(parse_stem_and_options(question).stem) <= len(question)
    question = clean_question(question)
    parse_answer_without_options(answer)
    for parser in (parse_time_to_seconds, parse_option_list):
        with suppress(ValueError):  # how a parser rejects a value
            parser(answer)
    try:
        _, parsed = merge_options_into_question(question, entries)
    except ValueError:
        return
    for first_index in (None, 0, 1):
        derive_format_and_ground_truth(answer, parsed, None, AnswerIndexConvention(first_index, may_be_text=False))


def fuzz_annotation_readers(data: bytes) -> None:
    path = _TEMP_DIRECTORY / ("qa.json" if data.startswith((b"{", b"[")) else "qa.csv")
    path.write_bytes(data)
    fields = _NESTED_FIELDS if b'"qa"' in data else RecordFieldNameMapping()
    with suppress(UsageError):
        outcome = read_annotations([AnnotationFileSettings(path=path, fields=fields)], _TEMP_DIRECTORY, {}, window_s=30)
        assert outcome.rows_in == outcome.kept.height + len(outcome.drops)
        assert all(drop.detail.encode() for drop in outcome.drops)  # raises if a detail cannot be stored
    with suppress(UsageError):
        read_video_paths(path, fields)


def fuzz_reward(data: bytes) -> None:
    assert compute_score(solution_str=data.decode(errors="replace"), ground_truth="B") in (0, 1)


if __name__ == "__main__":
    target, *flags = sys.argv[1:]
    (corpus := _TEMP_DIRECTORY / "corpus").mkdir()
    for index, seed in enumerate(_SEED_INPUTS[target]):
        (corpus / str(index)).write_text(seed)
    atheris.Setup(
        [sys.argv[0], str(corpus), *flags],
        {"options": fuzz_option_parsers, "readers": fuzz_annotation_readers, "reward": fuzz_reward}[target],
    )
    atheris.Fuzz()
