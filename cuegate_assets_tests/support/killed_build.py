"""Build a project and exit without cleanup, like `kill -9`, just before rename N: `python -m ... CONFIG N`."""

import itertools
import os
import sys
from pathlib import Path

from cuegate_assets.datasets.registry import build_stage_graph
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.settings import load_settings
from cuegate_assets_tests.support.execution import execute_stages

if __name__ == "__main__":
    rename_counter, crash_index = itertools.count(), int(sys.argv[2])
    sys.addaudithook(
        lambda event, _: os._exit(9) if event == "os.rename" and next(rename_counter) == crash_index else None
    )
    freshness = FreshnessChecker(build_stage_graph(load_settings(Path(sys.argv[1]))))
    execute_stages(freshness, freshness.graph.resolve_targets_to_stages(), "killed")
