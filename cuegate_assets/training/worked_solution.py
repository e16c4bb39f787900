"""Generating a step-by-step reply to a question from its hops' truth values and timestamps."""

import re
import string
from collections.abc import Mapping
from typing import Any

from cuegate_assets.training.rows import TrainingRow, get_ground_truth
from cuegate_assets.video.clips import map_source_interval_to_clip_times


def build_worked_solution(row: TrainingRow) -> str:
    """Return a reply with one line per hop of `row`, with its evidence timestamps, followed by the arithmetic."""
    lines, values = [], {}
    for letter, hop in zip(string.ascii_uppercase, row["hops"], strict=False):
        values[letter] = hop["then_value"] if hop["holds"] else hop["else_value"]
        truth_value = "true" if hop["holds"] else "false"
        routing_letter = hop.get("routed_by")  # a release of format 1 has no routes
        route = f"{routing_letter} = {values[routing_letter]} decides what to check. " if routing_letter else ""
        finding = f"It is {truth_value} that {hop['condition']}, so {letter} = {values[letter]}."
        lines.append(f"{letter}: {route}{_format_evidence_times(row, hop)}{finding}")
    substituted_expression = re.sub("[A-Z]", lambda letter: str(values[letter[0]]), row["expression"])
    return "\n".join([*lines, f"{row['expression']} = {substituted_expression} = \\boxed{{{get_ground_truth(row)}}}"])


def _format_evidence_times(row: TrainingRow, hop: Mapping[str, Any]) -> str:
    """Return a sentence with the clip-relative times of the evidence of `hop`, or "" if no frame shows it."""
    time_ranges = []
    for span in hop.get("evidence", [hop]):
        if times := map_source_interval_to_clip_times(
            row["clip"]["spans"], row["media"].nframes, span["start"], span["end"]
        ):
            time_ranges.append(
                f"at {times[0]:.1f} s" if len(times) == 1 else f"from {times[0]:.1f} s to {times[-1]:.1f} s"
            )
    return f"Look {' and '.join(time_ranges)}. " if time_ranges else ""
