"""A full disk gives one error and no other output."""

import gc
import sqlite3

import dagster as dg
import pytest
import sqlalchemy

from cuegate_assets.models.reply_cache import ReplyCache
from cuegate_assets.models.request import EvaluationReply, Request
from cuegate_assets.orchestration.in_process import _abort_on_event_log_error
from cuegate_assets_tests.support.roles import StandaloneRole

DISK_FULL = "database or disk is full"


def test_failed_cache_writes_log_no_traceback(project, server, monkeypatch, caplog):
    def raise_disk_full(*_):
        raise sqlite3.OperationalError(DISK_FULL)

    monkeypatch.setattr(ReplyCache, "store_completion", raise_disk_full)
    server.script = lambda _: "3"
    solver = StandaloneRole("solver", project.with_stories(0).settings)
    with pytest.raises(sqlite3.OperationalError, match=DISK_FULL):
        solver.map(lambda ask, index: ask(Request("solve", EvaluationReply, {"question": index})), range(40))
    gc.collect()  # asyncio logs an unretrieved exception when its task is collected
    assert len(server.received_requests) > 1
    assert [record.message for record in caplog.records if record.name == "asyncio"] == []


def test_failed_event_write_prints_nothing(monkeypatch, capsys):
    @dg.op
    def fill_disk():
        monkeypatch.setattr(instance.event_log_storage, "store_event", raise_disk_full)

    def raise_disk_full(*_):
        raise sqlalchemy.exc.OperationalError("INSERT", None, sqlite3.OperationalError(DISK_FULL))

    job = dg.GraphDefinition("fill_disk_job", node_defs=[fill_disk]).to_job()
    with (
        dg.DagsterInstance.ephemeral() as instance,
        pytest.raises(sqlalchemy.exc.OperationalError, match=DISK_FULL),
        _abort_on_event_log_error(instance),
    ):
        job.execute_in_process(instance=instance, raise_on_error=False)
    assert DISK_FULL not in capsys.readouterr().err
