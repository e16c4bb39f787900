import json
import random
import re
import shlex

import pytest

from cuegate_assets.common.hashing import create_rng, is_in_hash_based_sample
from cuegate_assets.tables.proportions import BinomialProportion, compute_clustered_confidence_interval
from cuegate_assets_tests.support.project import SyntheticProject
from cuegate_assets_tests.support.scripted_models import ScriptedModels, extract_request_jpegs
from cuegate_assets_tests.support.server import ScriptedModelServer
from cuegate_assets_tests.support.stories import (
    compute_question_total,
    evaluate_condition,
    extract_details,
    get_scene_truth,
    read_scene_code_from_jpeg,
)

ACCURACY_BY_HOP_KIND = {"order": 0.9, "object": 0.95, "action": 0.6, "position": 0.75, "colour": 1, "text": 0}


class KnownAccuracySolver(ScriptedModels):
    """A scripted solver with a known accuracy per hop kind. With `is_order_blind`, it sorts the scenes by name."""

    is_order_blind = False

    def reply_to_solve(self, text, body):
        scenes = list(map(get_scene_truth, dict.fromkeys(map(read_scene_code_from_jpeg, extract_request_jpegs(body)))))
        if self.is_order_blind:
            scenes.sort(key=lambda scene_fields: scene_fields["subject"])

        def guess_condition(condition):
            kind = next((kind for kind, _ in extract_details(condition)), "order")
            if (truth := evaluate_condition(condition, scenes)) is None:
                return create_rng("guess", condition).random() < 0.5
            return truth == is_in_hash_based_sample(ACCURACY_BY_HOP_KIND[kind], "skill", body["seed"], text, condition)

        return f"\\boxed{{{compute_question_total(text, guess_condition)}}}"


@pytest.fixture(scope="module")
def validation_project(tmp_path_factory):
    with ScriptedModelServer() as server:
        project = SyntheticProject(tmp_path_factory.mktemp("held_out"), server.url)
        project.with_stories(20, validation_fraction=1, too_easy={"rollouts": 0}).build_stages("keepers")
    return project


def run_evaluation(project, server, *arguments):
    output = project.get_cli_output("evaluate", "scripted", "--base-url", server.url, "--json", *arguments)
    return json.loads(output[output.index("{") :])["scores"]


def test_scores_recover_known_hop_accuracy_and_controls_fall_to_chance(validation_project, server):
    server.script, original_files = KnownAccuracySolver(), validation_project.read_data_files()
    scores_by_condition = run_evaluation(validation_project, server)["multihop"]
    for kind, accuracy in ACCURACY_BY_HOP_KIND.items():
        assert scores_by_condition["video"][f"{kind} hops"]["value"] == pytest.approx(accuracy, abs=0.07)
    assert scores_by_condition["video"]["totals on no path"]["value"] == 0
    assert scores_by_condition["shuffled frames"]["object hops"]["value"] > 0.85
    for control in ("no video", "one frame", "shuffled frames"):
        assert scores_by_condition[control]["order hops"]["value"] == pytest.approx(0.5, abs=0.1)
        assert (
            scores_by_condition[control]["whole pairs"]["value"]
            == 0
            < scores_by_condition["video"]["whole pairs"]["low"]
        )
    assert validation_project.read_data_files() == original_files

    server.script.is_order_blind = True  # another checkpoint, under the same name
    order_blind_scores = run_evaluation(validation_project, server)["multihop"]["video"]
    assert order_blind_scores["order hops"]["low"] < 0.5 < order_blind_scores["order hops"]["high"] < 0.65
    assert order_blind_scores["object hops"]["value"] > 0.85


def test_streaming_is_scored_by_format_and_missing_answer_is_wrong(built, server):
    server.script.reply_to_answer = lambda text, body: "B" if extract_request_jpegs(body) else "Let me think"
    scores_by_condition = run_evaluation(built, server)["streaming"]
    assert (
        scores_by_condition["video"]["Multiple Choice rows"]["value"]
        == scores_by_condition["no video"]["replies with no answer"]["value"]
        == 1
    )
    assert scores_by_condition["no video"]["rows"]["value"] == 0
    server.script.reply_to_solve = lambda text, body: "\\boxed{123456}"
    off_path_scores = run_evaluation(built, server, "--split", "train")["multihop"]["video"]
    assert off_path_scores["totals on no path"]["value"] == 1 and "order hops" not in off_path_scores


def test_suggested_options_resolve_rejection(built, server):
    server.inject_fault = lambda body: 400 if {"seed", "top_k"} & set(body) else None
    error = built.get_cli_output("evaluate", "scripted", "--base-url", server.url)
    options = shlex.split(re.search("It works with `(.*)`", error)[1])
    assert options == ["--dialect", "openai", "--extra-body", "{seed: null}"]
    server.script.reply_to_answer = lambda text, body: "Hard to tell."
    output = built.get_cli_output("evaluate", "scripted", "--base-url", server.url, *options)
    assert "95% interval" in output
    assert output.count("replies hold no answer and count as wrong. For example: 'Hard to tell.'") == 1


def test_solver_extra_body_is_sent_only_to_solver_server(built, server, monkeypatch):
    for base_url, expected_user in ((server.url, "team"), (built.server.url, None)):
        solver = {"model": "scripted", "base_url": base_url, "extra_body": {"user": "team"}}
        monkeypatch.setitem(built.raw_settings["models"], "solver", solver)
        server.inject_fault, server.handshakes = lambda body: 401, []
        built.get_cli_output("evaluate", "checkpoint", "--base-url", server.url)
        assert server.handshakes[0].get("user") == expected_user
    monkeypatch.undo()
    built.write_config()


def test_clustered_interval_covers_true_rate_with_correlated_rows():
    generator, covered_count = random.Random(0), 0
    for _ in range(200):
        low, high = compute_clustered_confidence_interval(
            [BinomialProportion(8 * (generator.random() < 0.7), 8) for _ in range(25)]
        )
        covered_count += low <= 0.7 <= high
    assert covered_count >= 0.92 * 200
