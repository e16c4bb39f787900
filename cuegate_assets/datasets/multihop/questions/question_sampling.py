"""Sampling a question's structure: its scene orders, facts, hop indices and routing, but not its truth values."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cuegate_assets.common.text import normalize_phrase_text
from cuegate_assets.datasets.multihop.facts.fact_twins import find_facts_revealing_each_other, get_revealing_values
from cuegate_assets.datasets.multihop.kinds import MAX_SUPERFICIAL_FRACTION
from cuegate_assets.datasets.multihop.questions.scene_reordering import (
    OrderedScenePair,
    PassageReordering,
    ScenePrecedenceResolver,
)
from cuegate_assets.datasets.multihop.schemas import FactRow
from cuegate_assets.datasets.multihop.settings import QuestionSettings

_ATTEMPTS_PER_SPEC = 3
# The cost of a choice is its use count, plus random jitter up to this value, plus the penalties below.
_MAX_COST_JITTER = 1.5
_SAME_SCENE_PENALTY = 1
_GUESSABLE_PENALTY = 16  # per expected row by which a blind guess of the order deviates from chance
# A scene with few confirmed facts may be misnamed, so each fact below the minimum adds this penalty.
_MISSING_FACT_PENALTY, _MIN_CORROBORATING_FACTS = 6, 2
_CHAINED_ROUTING_PROBABILITY = 0.5
_ORDER_SHORTLIST_SIZE = 24  # a question's orders are chosen from this many with the lowest cost


class OrderHopSpec(NamedTuple):
    order: OrderedScenePair
    is_reversed: bool  # whether the edit reverses the order


class FactHopSpec(NamedTuple):
    facts: list[FactRow]  # two for a routed hop, else one
    router: int | None = None  # index of the hop that routes this one


class QuestionSpec(NamedTuple):
    """The hops of a question and its edit, before truth values and branch values are sampled."""

    steps: list[OrderHopSpec | FactHopSpec]
    edit: PassageReordering | None


def sample_hop_layout(
    rng: random.Random, hop_count: int, order_count: int, routed_count: int
) -> tuple[list[int], dict[int, int]]:
    """Return the indices of the order hops, and a mapping from each routed hop's index to its router's.

    The first router is an order hop if there is one, so that an edit can change the route. A second routed hop is
    routed by the first.
    """
    while True:
        order_indices = sorted(rng.sample(range(hop_count), order_count))
        root = rng.choice(order_indices or range(hop_count))
        routable_indices = [index for index in range(root + 1, hop_count) if index not in order_indices]
        if len(routable_indices) >= routed_count:
            chain = [root, *sorted(rng.sample(routable_indices, routed_count))]
            return order_indices, {index: router for router, index in itertools.pairwise(chain)}


class QuestionSpecSampler:
    """Samples one passage's question specs. It prefers the least used facts and orders, and balances order priors."""

    def __init__(
        self,
        rng: random.Random,
        facts: Sequence[FactRow],
        order_index: ScenePrecedenceResolver,
        superficial_kinds: set[str],
        settings: QuestionSettings,
    ) -> None:
        self._rng, self._facts, self._order_index, self._settings = rng, facts, order_index, settings
        self._conflicts, self._revealing_values = (
            find_facts_revealing_each_other(facts),
            [get_revealing_values(fact) for fact in facts],
        )
        self._is_superficial = [fact["family"] in superficial_kinds for fact in facts]
        self._edits = order_index.sample_best_reorderings(rng) if settings.order_hops else []
        self._fact_uses: Counter[int] = Counter()
        self._order_uses: Counter[int] = Counter()
        self._priors = [order.prior for order in order_index.orders]
        fact_counts = Counter(fact["scene_id"] for fact in facts)
        self._missing_fact_counts = [
            sum(max(0, _MIN_CORROBORATING_FACTS - fact_counts[scene["scene_id"]]) for scene in order)
            for order in order_index.orders
        ]
        self._blind_advantage = 0.0  # cumulative accuracy above chance of a blind guess at the scene order

    def sample_specs(self, count: int) -> Iterator[QuestionSpec]:
        """Yield up to `count` distinct specs. They have one order hop only if no spec with two is possible.

        A passage without a confirmed fact yields none, even if all hops are orders: nothing corroborates its scene
        names.
        """
        if not self._facts:
            return
        max_order_count = (
            self._settings.order_hops
            if any(map(self._order_index.supports_two_order_hops, self._edits))
            else min(1, self._settings.order_hops)
        )
        for order_count in range(max_order_count, 0, -1) if max_order_count else [0]:
            seen: set[frozenset[str]] = set()
            for _ in range(_ATTEMPTS_PER_SPEC * count):
                if (
                    len(seen) < count
                    and (spec := self._sample_spec(order_count))
                    and (component_ids := _get_fact_and_scene_order_ids(spec)) not in seen
                ):
                    seen.add(component_ids)
                    yield spec
            if seen:
                return

    def _sample_spec(self, max_order_count: int) -> QuestionSpec | None:
        """Return one spec and update the use counts, or return None if there are too few orders or facts."""
        hop_count, is_routed = self._rng.choice(self._settings.hops), self._settings.routed
        order_count = min(max_order_count, hop_count - 1 if is_routed else hop_count)
        edit = self._rng.choice(self._edits) if self._edits else None
        selected_orders = self._select_disjoint_scene_orders(edit, order_count) if edit else []
        if len(selected_orders) < order_count:
            return None
        max_routed_count = hop_count - max(1, order_count)
        routed_count = (
            min(2 if self._rng.random() < _CHAINED_ROUTING_PROBABILITY else 1, max_routed_count) if is_routed else 0
        )
        order_indices, routers = sample_hop_layout(self._rng, hop_count, order_count, routed_count)
        fact_indices = [index for index in range(hop_count) if index not in order_indices]
        fact_counts = [2 if index in routers else 1 for index in fact_indices]
        if (
            selected_facts := self._select_facts_for_hops(
                fact_counts, selected_orders, math.ceil(hop_count * MAX_SUPERFICIAL_FRACTION)
            )
        ) is None:
            return None
        self._fact_uses.update(itertools.chain(*selected_facts))
        self._order_uses.update(selected_orders)
        self._blind_advantage += self._compute_blind_guess_advantage(selected_orders, edit) if edit else 0
        steps: dict[int, OrderHopSpec | FactHopSpec] = {}
        for index, order in zip(order_indices, self._rng.sample(selected_orders, order_count), strict=True):
            assert edit is not None
            steps[index] = OrderHopSpec(self._order_index.orders[order], edit.is_reversed[order])
        for index, hop_facts in zip(fact_indices, selected_facts, strict=True):
            steps[index] = FactHopSpec([self._facts[fact] for fact in hop_facts], routers.get(index))
        return QuestionSpec([steps[index] for index in range(hop_count)], edit)

    def _select_disjoint_scene_orders(self, edit: PassageReordering, count: int) -> list[int]:
        """Return the indices of `count` disjoint orders, of which `edit` reverses at least one, or an empty list."""
        costs = {
            order: self._order_uses[order]
            + _MAX_COST_JITTER * self._rng.random()
            + _MISSING_FACT_PENALTY * self._missing_fact_counts[order]
            for order in edit.is_reversed
        }
        unlikely = [order for order in costs if self._priors[order] < 0.5]
        shortlist = sorted({*sorted(costs, key=costs.__getitem__)[:_ORDER_SHORTLIST_SIZE], *unlikely})
        valid_combinations = [
            orders
            for orders in itertools.combinations(shortlist, count)
            if any(edit.is_reversed[order] for order in orders)
            and (count == 1 or self._order_index.are_scene_pairs_disjoint(*orders))
        ]

        def compute_order_selection_cost(orders: tuple[int, ...]) -> float:
            advantage = self._blind_advantage + self._compute_blind_guess_advantage(orders, edit)
            return sum(costs[order] for order in orders) + _GUESSABLE_PENALTY * abs(advantage)

        return list(min(valid_combinations, key=compute_order_selection_cost, default=()))

    def _compute_blind_guess_advantage(self, orders: Sequence[int], edit: PassageReordering) -> float:
        """Return the expected fraction of a pair's rows in which a blind guess gets all `orders`, minus chance."""
        in_source = [self._priors[order] for order in orders]
        in_edit = [1 - self._priors[order] if edit.is_reversed[order] else self._priors[order] for order in orders]
        return (math.prod(in_source) + math.prod(in_edit)) / 2 - 0.5 ** len(orders)

    def _select_facts_for_hops(
        self, fact_counts: list[int], orders: list[int], max_superficial_count: int
    ) -> list[list[int]] | None:
        """Return `fact_counts[i]` fact indices for each hop `i`, or None if too few facts are eligible.

        No selected fact reveals another's value, and the two facts of a routed hop are about different scenes.
        """
        names = "|".join(
            normalize_phrase_text(scene["name"]) for order in orders for scene in self._order_index.orders[order]
        )
        eligible = [
            fact for fact, values in enumerate(self._revealing_values) if not any(value in names for value in values)
        ]
        costs = {fact: self._fact_uses[fact] + _MAX_COST_JITTER * self._rng.random() for fact in eligible}
        selected_facts: list[list[int]] = [[] for _ in fact_counts]
        for hop in self._rng.sample(range(len(fact_counts)), len(fact_counts)):
            if (
                sum(any(self._is_superficial[fact] for fact in hop_facts) for hop_facts in selected_facts)
                >= max_superficial_count
            ):
                eligible = [fact for fact in eligible if not self._is_superficial[fact]]
            for _ in range(fact_counts[hop]):
                used_scene_ids = {self._facts[fact]["scene_id"] for fact in selected_facts[hop]}
                if not (allowed := [fact for fact in eligible if self._facts[fact]["scene_id"] not in used_scene_ids]):
                    return None
                best = min(allowed, key=costs.__getitem__)
                selected_facts[hop].append(best)
                eligible = [fact for fact in eligible if fact not in self._conflicts[best]]
                for fact in eligible:
                    if self._facts[fact]["scene_id"] == self._facts[best]["scene_id"]:
                        costs[fact] += _SAME_SCENE_PENALTY
        return selected_facts


def _get_fact_and_scene_order_ids(spec: QuestionSpec) -> frozenset[str]:
    orders = (step.order.id for step in spec.steps if isinstance(step, OrderHopSpec))
    facts = (fact["fact_id"] for step in spec.steps if isinstance(step, FactHopSpec) for fact in step.facts)
    return frozenset([*orders, *facts])
