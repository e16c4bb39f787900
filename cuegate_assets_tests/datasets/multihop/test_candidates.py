"""Question composition on synthetic passages. Answers are recomputed from the question text and the clip's frames."""

import itertools
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.facts.fact_twins import find_facts_revealing_each_other
from cuegate_assets.datasets.multihop.footage.passage_timeline import PassageFrameTimes
from cuegate_assets.datasets.multihop.questions.arithmetic import compute_totals_for_all_branch_paths
from cuegate_assets.datasets.multihop.questions.composition import compose_source_and_edit_rows, get_branch_values
from cuegate_assets.datasets.multihop.questions.question_groups import get_used_fact_ids
from cuegate_assets.datasets.multihop.questions.question_sampling import QuestionSpecSampler
from cuegate_assets.datasets.multihop.questions.scene_reordering import ScenePrecedenceResolver
from cuegate_assets.datasets.multihop.settings import QuestionSettings
from cuegate_assets.video.clips import compute_sampled_frame_count, compute_source_times_in_playback_order
from cuegate_assets_tests.support.stories import (
    STATEMENT_TEMPLATES,
    SUBJECTS,
    VALUES_BY_KIND,
    compute_question_total,
    evaluate_condition,
)

KINDS = ("object", "action", "position", "colour")


class SyntheticPassage:
    """A passage with one shot for each of `subject_indices`, in which all scenes and facts are confirmed."""

    def __init__(self, subject_indices=range(8), lengths=None, uncertain_edges=()):
        self.edges = [0.0, *itertools.accumulate(lengths or [4.0] * len(subject_indices))]
        cuts = [edge for index, edge in enumerate(self.edges) if index not in uncertain_edges]
        self.passage = {"passage_id": "v/p0", "video_id": "v", "start": 0.0, "end": self.edges[-1]}
        self.passage |= {"edges": self.edges, "cuts": cuts}
        self.shots = [
            {"subject": SUBJECTS[subject_index], **{kind: VALUES_BY_KIND[kind][subject_index] for kind in KINDS}}
            for subject_index in subject_indices
        ]
        self.scenes = [
            self._build_scene(subject_index, subject_indices) for subject_index in dict.fromkeys(subject_indices)
        ]
        self.facts = [
            self._build_fact(subject_index, kind) for subject_index in dict.fromkeys(subject_indices) for kind in KINDS
        ]
        self.order = ScenePrecedenceResolver(PassageFrameTimes(self.passage, FramePolicy()), self.scenes)

    def _build_scene(self, subject_index, subject_indices):
        spans = [
            {"start": self.edges[index], "end": self.edges[index + 1]}
            for index, shot_subject in enumerate(subject_indices)
            if shot_subject == subject_index
        ]
        fields = {
            "scene_id": f"v/s{subject_index}",
            "video_id": "v",
            "name": f"the {SUBJECTS[subject_index]}",
            "quote": "q",
        }
        return fields | {"places": spans, "story_rank": subject_index / 10, **spans[0]}

    def _build_fact(self, subject_index, kind):
        return {
            **{
                "fact_id": f"v/{kind}{subject_index}",
                "scene_id": f"v/s{subject_index}",
                "family": kind,
                "scene": f"the {SUBJECTS[subject_index]}",
            },
            "statement": STATEMENT_TEMPLATES[kind].format(subject=SUBJECTS[subject_index], value="___"),
            **{
                "true_value": VALUES_BY_KIND[kind][subject_index],
                "false_value": VALUES_BY_KIND[kind][-1 - subject_index % 3],
            },
            "evidence": [{"start": 0.0, "end": 1.0, "quote": "q"}],
        }

    def compose_questions(self, count, seed=0, **settings):
        specs = QuestionSpecSampler(
            create_rng(seed), self.facts, self.order, {"colour"}, QuestionSettings(**settings)
        ).sample_specs(count)
        return [
            compose_source_and_edit_rows(f"{seed}/q{index}", spec, self.passage, "v.mp4")
            for index, spec in enumerate(specs)
        ]

    def get_frame_shots(self, clip):
        times = compute_source_times_in_playback_order(
            clip["spans"], compute_sampled_frame_count(self.edges[-1], FramePolicy())
        )
        return [self.shots[max(index for index, edge in enumerate(self.edges[:-1]) if edge <= time)] for time in times]


@given(
    st.lists(st.tuples(st.integers(0, 8), st.floats(2, 30)), min_size=2, max_size=10),
    st.integers(2, 8),
    st.integers(0, 2),
    st.booleans(),
)
def test_answer_matches_question_evaluated_on_clip_frames(shots, hops, order_hops, routed):
    passage = SyntheticPassage([subject for subject, _ in shots], [round(length, 2) for _, length in shots])
    for rows in passage.compose_questions(3, hops=hops, order_hops=order_hops, routed=routed):
        assert len({row["answer"] for row in rows}) == len(rows) == (2 if order_hops else 1)
        assert len({row["question"] for row in rows}) == 1
        for row in rows:
            scenes = passage.get_frame_shots(row["clip"])
            assert [evaluate_condition(hop["condition"], scenes) for hop in row["hops"]] == [
                hop["holds"] for hop in row["hops"]
            ]
            assert (
                compute_question_total(row["question"], lambda text, scenes=scenes: evaluate_condition(text, scenes))
                == row["answer"]
            )
            assert (
                len(set(compute_totals_for_all_branch_paths(row["expression"], get_branch_values(row["hops"]))))
                == 2**hops
            )
            assert any(hop["routed_by"] for hop in row["hops"]) == routed
            used = [fact for fact in passage.facts if fact["fact_id"] in get_used_fact_ids(row)]
            assert all(len(conflicts) == 1 for conflicts in find_facts_revealing_each_other(used))


def test_two_order_hops_use_four_scenes_and_cover_all_flip_patterns():
    flips, routed = Counter(), Counter()
    for source, edit in (rows for seed in range(20) for rows in SyntheticPassage().compose_questions(10, seed)):
        order_hop_pairs = [(a, b) for a, b in zip(source["hops"], edit["hops"], strict=True) if a["kind"] == "order"]
        assert len({evidence["start"] for hop, _ in order_hop_pairs for evidence in hop["evidence"]}) == 4
        flips[tuple(a["holds"] != b["holds"] for a, b in order_hop_pairs)] += 1
        routed[sum(bool(hop["routed_by"]) for hop in source["hops"])] += 1
    assert flips.keys() == {(True, True), (True, False), (False, True)}
    assert min(flips.values()) > 30
    assert 80 < routed[2] == 200 - routed[1] < 120


def test_three_scene_passage_has_one_order_hop_and_configured_hop_counts():
    questions = SyntheticPassage(range(3)).compose_questions(20, hops=[2, 3])
    assert {sum(hop["kind"] == "order" for hop in rows[0]["hops"]) for rows in questions} == {1}
    assert {len(rows[0]["hops"]) for rows in questions} == {2, 3}


def test_no_order_across_uncertain_edge_or_recurring_scene():
    def get_ordered_pairs(passage):
        return {tuple(int(scene["scene_id"][-1]) for scene in order) for order in passage.order.orders}

    assert get_ordered_pairs(SyntheticPassage([0, 1, 2])) == {(0, 1), (0, 2), (1, 2)}
    assert get_ordered_pairs(SyntheticPassage([0, 1, 2], uncertain_edges=[1])) == {(0, 2), (1, 2)}
    assert get_ordered_pairs(SyntheticPassage([0, 1, 0, 2])) == {(0, 2), (1, 2)}
