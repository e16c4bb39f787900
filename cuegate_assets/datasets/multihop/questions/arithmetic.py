"""A question's arithmetic expression: sampling it, and evaluating it for each path of THEN and ELSE branches."""

import ast
import functools
import itertools
import operator
import random
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Branches = Sequence[tuple[int, int]]  # each hop's (then_value, else_value)
LETTERS = string.ascii_uppercase
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}


@functools.lru_cache(maxsize=1024)
def _parse_expression(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


def _evaluate_arithmetic_ast_node(node: ast.expr, values: Any) -> Any:
    """Evaluate `node`, where the letter A is `values[0]`, B is `values[1]`, and so on."""
    match node:
        case ast.Name(id=letter) if letter in list(LETTERS[: len(values)]):
            return values[LETTERS.index(letter)]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](
                _evaluate_arithmetic_ast_node(left, values), _evaluate_arithmetic_ast_node(right, values)
            )
    raise ValueError(f"invalid term {ast.unparse(node)!r}; expected +, - or * over the first {len(values)} hop letters")


def evaluate_expression_for_branches(expression: str, branch_values: Branches, path: Sequence[bool]) -> int:
    """Return the value of `expression` when each hop takes THEN if its entry in `path` is true, and ELSE if not."""
    return int(
        _evaluate_arithmetic_ast_node(
            _parse_expression(expression), [pair[not then] for pair, then in zip(branch_values, path, strict=True)]
        )
    )


@functools.cache
def enumerate_branch_combinations(hop_count: int) -> list[tuple[bool, ...]]:
    """Return every combination of branches (True is THEN), ordered from all THEN to all ELSE."""
    return list(itertools.product((True, False), repeat=hop_count))


@functools.cache
def _build_then_branch_mask(hop_count: int) -> Any:
    """Return a boolean array of shape (hops, paths) that is true where the path takes THEN."""
    return np.array(enumerate_branch_combinations(hop_count)).T


def compute_totals_for_all_branch_paths(expression: str, branch_values: Branches) -> list[int]:
    """Return the value of `expression` for each path, in the order of `enumerate_branch_combinations`."""
    numbers = np.array(branch_values)
    totals: list[int] = _evaluate_arithmetic_ast_node(
        _parse_expression(expression),
        np.where(_build_then_branch_mask(len(branch_values)), numbers[:, :1], numbers[:, 1:]),
    ).tolist()
    return totals


def sample_expression_and_branch_values(rng: random.Random, hop_count: int) -> tuple[str, Branches]:
    """Return a random expression and its branch values, such that every path has a distinct total."""
    max_value = max(30, 2**hop_count)
    while True:
        signs = [rng.choice("+-*") for _ in range(hop_count - 1)]
        if signs.count("*") > max(1, hop_count // 3):  # limit products: the question tests perception, not arithmetic
            continue
        expression = "A"
        for index, sign in enumerate(signs):
            if sign == "*" and index and signs[index - 1] != "*":
                expression = f"({expression})"
            expression += f" {sign} {LETTERS[index + 1]}"
        numbers = rng.sample(range(2, max_value + 1), 2 * hop_count)
        branch_values = list(zip(numbers[::2], numbers[1::2], strict=True))
        if len(set(compute_totals_for_all_branch_paths(expression, branch_values))) == 2**hop_count:
            return expression, branch_values
