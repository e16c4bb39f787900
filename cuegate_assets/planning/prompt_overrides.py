"""Detection of files in the `prompts` directory that have no effect on a build."""

import difflib
from pathlib import Path

from cuegate_assets.common.progress import log_info
from cuegate_assets.pipeline.graph import StageGraph


def warn_unused_prompt_overrides(graph: StageGraph) -> None:
    """Print a warning for each visible file under `settings.prompts` that no enabled task of `graph` uses."""
    if (directory := graph.settings.prompts) is None:
        return
    tasks = [task for stage in graph.stages.values() for task in stage.tasks]
    enabled_paths = {f"{task}.txt" for task in tasks if task.is_enabled or task.is_on_demand}
    built_in_paths = {
        path for root in graph.settings.built_in_prompts for path in _list_visible_files_recursively(root)
    }
    for path in _list_visible_files_recursively(directory):
        if path in enabled_paths:
            continue
        if path in built_in_paths:
            reason = "these settings do not enable its task."
        else:
            matches = difflib.get_close_matches(path.lower(), built_in_paths, n=1)
            reason = "expected <role>/<task>.txt." + (f" Did you mean {matches[0]}?" if matches else "")
        log_info(f"Warning: prompts ({directory}): {path} is not used: {reason}")


def _list_visible_files_recursively(directory: Path) -> list[str]:
    """Return the relative paths of the files under `directory` and its linked role directories, except hidden ones."""
    paths = {path.relative_to(directory) for pattern in ("*", "*/**/*") for path in directory.glob(pattern)}
    return sorted(path.as_posix() for path in paths if (directory / path).is_file() and "/." not in f"/{path}")
