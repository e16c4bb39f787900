from cuegate_assets.planning.plan import estimate_run_cost
from cuegate_assets_tests.support.project import build_annotation_record


def test_table_is_stale_only_when_server_reports_different_weights(project, server):
    server.model_root = "/private/runs/100"
    project.with_annotation_records([build_annotation_record("a.mp4")]).build_stages("cues")
    request_count = len(server.received_requests)
    server.model_root = None
    assert project.build_stages("cues") == []
    server.model_root = "/private/runs/200"
    assert estimate_run_cost(project.graph, ["cues"]).stages[-1].remaining_usage.requests > 0
    assert project.build_stages("cues") == ["cues"]
    assert len(server.received_requests) == 2 * request_count
    assert project.build_stages("cues") == []
    files = [path for path in project.store.output.rglob("*") if path.is_file()]
    assert not [path for path in files if b"/private/runs" in path.read_bytes()]
