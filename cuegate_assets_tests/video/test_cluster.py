"""Lost tasks, on a real Dask cluster whose scheduler and workers are threads of this process."""

import asyncio
import os
import time
from contextlib import closing

import pytest

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.config.video import VideoDecodingSettings
from cuegate_assets.settings import DEMO_CONFIG
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.probe import TransientDecodeError, read_duration
from cuegate_assets_tests.support.project import compute_content_hash
from cuegate_assets_tests.support.waiting import wait_until

distributed = pytest.importorskip("distributed")
VIDEO = DEMO_CONFIG.parent / "videos/clips/dog.mp4"


def create_job(*args):
    return DecodeJob(VIDEO, compute_content_hash(VIDEO), args)


@pytest.fixture
def cluster():
    with distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"allowed_failures": 0, "dashboard": False},
    ) as cluster:
        yield cluster


@pytest.fixture
def decoders(cluster, tmp_path):
    with closing(DecoderPool(VideoDecodingSettings(dask_scheduler=cluster.scheduler_address), tmp_path)) as decoders:
        yield decoders


def test_worker_death_is_transient_error_and_is_not_cached(cluster, decoders: DecoderPool):
    scheduler = cluster.scheduler

    class WorkerRemover(distributed.SchedulerPlugin):
        """Drops the connection to the worker of the first task, which is how the scheduler sees a death."""

        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "processing" and len(scheduler.workers) == 2:
                scheduler.stream_comms[scheduler.tasks[key].processing_on.address].abort()

    scheduler.add_plugin(WorkerRemover())
    cluster.scale(2)
    cluster.wait_for_workers(2)
    (result,) = decoders.run_jobs_with_cache("", read_duration, [create_job()])
    assert isinstance(result, TransientDecodeError) and "died" in str(result)
    assert decoders.transient_error_count == 1
    assert decoders.run_jobs_with_cache("", read_duration, [create_job()]) == [pytest.approx(4)]
    with pytest.raises(RuntimeError, match="TypeError"):  # a bug is no transient error
        decoders.submit_job(os.getpid, create_job("unexpected argument")).result(30)


def test_cancellation_by_cluster_is_transient_error(cluster, decoders: DecoderPool):
    future, scheduler = decoders.submit_job(time.sleep, create_job(0)), cluster.scheduler
    wait_until(lambda: scheduler.tasks)
    ((key, task),) = scheduler.tasks.items()
    (client,) = task.who_wants

    async def cancel_and_await_result():
        cluster.loop.add_callback(scheduler.stimulus_cancel, [key], client.client_key, True, "test", "")
        return await asyncio.wait_for(asyncio.wrap_future(future), 30)

    assert isinstance(asyncio.run(cancel_and_await_result()), TransientDecodeError)


def test_cancellation_by_caller_reaches_cluster(cluster, decoders: DecoderPool):
    future = decoders.submit_job(time.sleep, create_job(0))
    wait_until(lambda: cluster.scheduler.tasks)
    assert future.cancel()
    wait_until(lambda: not cluster.scheduler.tasks)


def test_scheduler_shutdown_ends_pending_task_and_rejects_new_ones(cluster, decoders: DecoderPool):
    future = decoders.submit_job(time.sleep, create_job(0))
    wait_until(lambda: cluster.scheduler.tasks)
    cluster.close()
    assert isinstance(future.result(30), TransientDecodeError)
    with pytest.raises(CueGateError, match=r"decoding\.dask_scheduler=.* is unreachable"):
        decoders.submit_job(time.sleep, create_job(0))
