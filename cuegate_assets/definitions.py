"""The entry point of `dagster dev` and `dg`: the definitions for $CUEGATE_CONFIG, by default the demo's."""

import os
from pathlib import Path

import dagster as dg

from cuegate_assets.orchestration.factory import build_definitions
from cuegate_assets.settings import DEMO_CONFIG, load_settings

defs = dg.Definitions.merge(
    build_definitions(load_settings(Path(os.environ.get("CUEGATE_CONFIG") or DEMO_CONFIG))),
    dg.Definitions(executor=dg.in_process_executor),  # for "Materialize", which uses no CueGate job
)
