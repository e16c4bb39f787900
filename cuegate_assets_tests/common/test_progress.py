import re

import dagster as dg

from cuegate_assets.common import progress


def test_progress_and_retries_are_logged_to_dagster_and_stderr(project, server, monkeypatch, capfd):
    monkeypatch.setattr(progress, "REPORT_INTERVAL_S", 0.1)
    project.with_stories(1).raw_settings["models"]["default"]["concurrency"] = 1
    server.delay_s, server.inject_fault = 0.15, lambda body: 502 if len(server.received_requests) == 2 else None
    assert project.run_with_dagster("captions_1080p").errors == []
    with dg.DagsterInstance.from_config(str(project.store.output / "dagster")) as instance:
        (run,) = instance.get_runs()
        dagster_log = "\n".join(entry.user_message for entry in instance.all_logs(run.run_id))
    for log in (dagster_log, capfd.readouterr().err):
        assert re.search(r"Asking the captioner: \d of \d requests, [\d.]+ a minute, about 0:00:\d\d left", log)
        assert "Retrying a request of the captioner (HTTP 502" in log
