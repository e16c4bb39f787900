"""The execution order of a run's stages, which avoids reloading models."""

from cuegate_assets.pipeline.graph import StageGraph, sort_stages_topologically
from cuegate_assets.pipeline.stage import Stage


def list_models_loaded_by_stage(stage: Stage, graph: StageGraph) -> list[str]:
    """Return the identity of each model that CueGate would load for `stage`, in task order."""
    models = (graph.settings.get_model_settings(task.role) for task in stage.tasks if task.is_enabled)
    return list(dict.fromkeys(model.load_settings_hash for model in models if model and model.load_settings_hash))


def compute_stage_execution_order(graph: StageGraph) -> list[Stage]:
    """Return all stages in execution order: as declared, except that a stage which needs no model load goes first."""
    load_sequence: list[str] = []

    def select_next_stage(ready: list[Stage]) -> Stage:
        stage = next(
            (stage for stage in ready if set(list_models_loaded_by_stage(stage, graph)) <= set(load_sequence[-1:])),
            ready[0],
        )
        load_sequence.extend(list_models_loaded_by_stage(stage, graph))
        return stage

    return list(sort_stages_topologically(list(graph.stages.values()), select_next_stage))


def get_models_for_remaining_stages(stage: Stage, graph: StageGraph) -> set[str]:
    """Return the identities of the models that `stage` and all later stages load."""
    order = compute_stage_execution_order(graph)
    index = [ordered_stage.name for ordered_stage in order].index(stage.name)
    return {model for later_stage in order[index:] for model in list_models_loaded_by_stage(later_stage, graph)}
