"""A context manager that runs `cuegate ui` on a free port."""

import os
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from cuegate_assets_tests.support.waiting import wait_until


@contextmanager
def start_ui_server(project, log=None):
    """Run `cuegate ui` for `project`, with its output sent to `log`, and yield its URL once it responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    process = subprocess.Popen(
        project.build_command_line("ui", "--port", str(port)), stdout=log, stderr=log, start_new_session=True
    )

    def is_server_ready():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/server_info"):
            return True

    try:
        wait_until(is_server_ready)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
