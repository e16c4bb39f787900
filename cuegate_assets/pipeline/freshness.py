"""The single definition of "up to date", for execution, the gates, `plan`, the sensor and the `up_to_date` check.

A table is up to date when it and every upstream table match the current settings, code and source files.
"""

from collections.abc import Iterable, Mapping

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import Source, Stage
from cuegate_assets.pipeline.stage_directories import find_modified_files


class FreshnessChecker:
    """Determines which stages are stale.

    It caches source versions, since listing a source can take seconds. Create one for each run or each query.
    """

    def __init__(self, graph: StageGraph) -> None:
        self.graph, self._store = graph, graph.store
        self._source_versions: dict[str, str] = {}
        self._weights_versions: dict[str, set[str]] = {}  # by model identity

    def find_stale_stages(self, stage: Stage) -> dict[str, str]:
        """Return the reason for each stale stage among `stage` and its ancestors, by name. Empty if up to date."""
        reasons = {ancestor.name: self.get_stale_reason(ancestor) for ancestor in self.graph.get_subgraph([stage.name])}
        return {name: reason for name, reason in reasons.items() if reason}

    def get_stale_reason(self, stage: Stage) -> str | None:
        """Return why `stage` must be built even if no upstream table changes, or None."""
        store = self._store
        if not store.was_table_ever_built(stage.name):
            return "it has not been built"
        if not store.is_table_intact(stage.name):
            return "its files are missing or changed"
        record, inputs = store.read_metadata(stage.name), self.get_input_versions(stage)
        if record.code_version != self.graph.get_stage_version(stage):
            return "its settings, prompts or code changed"
        if changed_inputs := [name for name in inputs | record.inputs if inputs.get(name) != record.inputs.get(name)]:
            return f"{', '.join(changed_inputs)} changed"
        if stage.output_directory and (files := find_modified_files(stage.output_directory, store.read(stage.name))):
            return f"its file {files[0]} is not as it was written"
        if not record.settled:
            return "some of its rows are to be tried again"
        for name, role in self.graph.get_stage_model_roles(stage).items():
            if name in record.failed_under and record.failed_under[name] != role.model.settings_hash:
                return f"the {name}'s settings changed, so its failed requests are to be tried again"
        return "its model's weights changed" if self.have_model_weights_changed(stage) else None

    def have_model_weights_changed(self, stage: Stage) -> bool:
        """Return whether a server or the Hub reports weights other than those that built the table of `stage`."""
        recorded_versions = (
            self._store.read_metadata(stage.name).weights_versions if self._store.has_table(stage.name) else {}
        )
        for name, role in self.graph.get_stage_model_roles(stage).items():
            if name in recorded_versions and role.has_model:
                if (identity := role.model.settings_hash) not in self._weights_versions:
                    self._weights_versions[identity] = role.fetch_weights_versions()
                if self._weights_versions[identity] - {recorded_versions[name]}:
                    return True
        return False

    def get_input_versions(self, stage: Stage) -> dict[str, str]:
        """Return the current version of each source and table that `stage` reads, by name."""
        versions = {source.name: self.get_source_version(source) for source in (*stage.sources, *stage.state_files)}
        # A release's card and manifest describe every upstream stage, so all of those are its inputs.
        names = (
            [ancestor.name for ancestor in self.graph.get_stages_in_release_card(stage)]
            if stage.is_release
            else stage.upstream_stage_names
        )
        records = [self._store.read_metadata(name) for name in names if self._store.has_table(name)]
        if stage.is_release:
            versions["provenance"] = compute_digest([(record.code_version, record.notes) for record in records])
        return versions | {record.name: record.data_version for record in records}

    def get_source_version(self, source: Source) -> str:
        if source.name not in self._source_versions:
            self._source_versions[source.name] = source.compute_version()
        return self._source_versions[source.name]

    def invalidate_source_versions(self, sources: Iterable[Source]) -> None:
        """Discard the cached versions of `sources`, so that their files are listed again on next use."""
        for source in sources:
            self._source_versions.pop(source.name, None)


def format_stale_stage_reasons(stale: Mapping[str, str]) -> str:
    """Format the result of `FreshnessChecker.find_stale_stages` as one line."""
    return "; ".join(f"{name}: {reason}" for name, reason in stale.items())
