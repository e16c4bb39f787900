"""The public API for writing a custom stage. See `docs/extending.md`."""

from cuegate_assets.models.request import Choice, Failure, Form, Prose, Reply, Request
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.pipeline.stage import Check, Source, Stage, Task
from cuegate_assets.tables.checks import Result
from cuegate_assets.tables.outcome import Drop, Outcome, sift
from cuegate_assets.tables.schema import Table
from cuegate_assets.video.frames import Clip

__all__ = [
    "Ask",
    "Check",
    "Choice",
    "Clip",
    "Drop",
    "Failure",
    "Form",
    "Outcome",
    "Prose",
    "Reply",
    "Request",
    "Result",
    "Role",
    "Source",
    "Stage",
    "Table",
    "Task",
    "sift",
]
