"""A fake `vllm serve`: the scripted server plus a worker process. Each start is logged to the file at $STARTS."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from cuegate_assets_tests.support.server import ScriptedModelServer


def run_fake_server(arguments):
    """Log this start, then serve on the port that ends `arguments`, injecting the faults that their flags select."""
    log_path = Path(os.environ["STARTS"])
    if "--fail" in arguments:
        sys.exit("CUDA out of memory")
    worker = subprocess.Popen(["sleep", "600"])
    previous_starts = [json.loads(line) for line in log_path.read_text().splitlines()]
    start = {
        "pids": [os.getpid(), worker.pid],
        "arguments": arguments,
        "environment": {name: os.environ[name] for name in ("CUDA_VISIBLE_DEVICES", "VLLM_NO_USAGE_STATS")},
        "overlaps": any(Path(f"/proc/{start['pids'][0]}").exists() for start in previous_starts),
    }
    with log_path.open("a") as file:
        print(json.dumps(start), file=file)

    def record_ranks(body):
        log_path.with_name("ranks").write_text(" ".join(sorted(server.ranks)))

    with ScriptedModelServer(port=int(arguments[-1])) as server:
        if "--crash-once" in arguments and not previous_starts:
            server.inject_fault = lambda body: os._exit(1) if len(server.received_requests) > 2 else None
        if "--stall" in arguments:
            server.inject_fault = lambda body: "stall"
        if "--note-ranks" in arguments:
            server.inject_fault = record_ranks
        time.sleep(600)


if __name__ == "__main__":
    run_fake_server(sys.argv[1:])
