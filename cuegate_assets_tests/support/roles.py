"""A model role for use outside a pipeline run."""

from cuegate_assets.models.model_role import RoleModelClient
from cuegate_assets.models.runtime import PipelineRunResources


class StandaloneRole(RoleModelClient):
    """Opens a runtime for each call, so the model is unloaded and the cache is closed when the call returns."""

    def map(self, *arguments):
        with PipelineRunResources(self.settings) as self._runtime:
            return super().map(*arguments)

    def validate_step_and_get_usage(self):
        with PipelineRunResources(self.settings) as self._runtime:
            return super().validate_step_and_get_usage()
