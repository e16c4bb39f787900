"""An OpenAI-compatible server on loopback, with scripted replies and fault injection."""

import asyncio
import json
import socket
import threading

from aiohttp import web

from cuegate_assets_tests.support.scripted_models import (
    ScriptedModels,
    count_video_tokens,
    get_request_prompt,
    identify_task,
)


class ScriptedModelServer:
    """Replies to each chat request with `script(body)`.

    `inject_fault(body)` may return None, an HTTP status, a (status, response body) pair, a finish reason, or one of
    "reset", "stall", "cut" and "too_long". Handshakes are recorded in `handshakes`, not in `received_requests`.
    """

    def __init__(self, script=None, port=0, record_requests=True):
        self.script, self.inject_fault, self.delay_s = script or ScriptedModels(), lambda body: None, 0
        self.api_key, self.model_root, self.record_requests = None, None, record_requests
        self.received_requests, self.answered_requests, self.handshakes, self.ranks = [], [], [], set()
        self.in_flight = self.max_in_flight = 0
        self._socket = socket.create_server(("127.0.0.1", port), backlog=1024)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start_listening(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def simulate_crash(self):
        """Abort every connection and stop listening. Call it from `inject_fault`, which runs on the server's loop."""
        self._site._server.close()
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()

    def get_received_tasks(self):
        return [identify_task(body) for body in self.received_requests]

    async def _start_listening(self):
        async def handle_list_models(request):
            return web.json_response({"data": [{"id": "scripted", "root": self.model_root}]})

        app = web.Application(client_max_size=2**28)
        app.add_routes(
            [
                web.post("/v1/chat/completions", self._handle_chat),
                web.get("/v1/models", handle_list_models),
                web.get("/health", handle_list_models),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        self._site = web.SockSite(self._runner, self._socket, backlog=1024)
        await self._site.start()

    async def _handle_chat(self, request):
        body = json.loads(await request.read())
        is_handshake = identify_task(body) == "handshake"
        if self.record_requests:
            (self.handshakes if is_handshake else self.received_requests).append(body)
            self.ranks.add(request.headers.get("X-data-parallel-rank"))
        if self.api_key and (authorization := request.headers.get("Authorization")) != f"Bearer {self.api_key}":
            return web.json_response({"error": {"message": f"bad key {authorization}"}}, status=401)
        fault = self.inject_fault(body)
        self.in_flight += 1
        self.max_in_flight = max(self.max_in_flight, self.in_flight)
        try:
            await asyncio.sleep(60 if fault == "stall" else self.delay_s)
        finally:
            self.in_flight -= 1
        if isinstance(fault, int):
            message = f"refused {request.headers.get('Authorization')}"
            return web.json_response({"error": {"message": message}}, status=fault, headers={"Retry-After": "0"})
        if isinstance(fault, tuple):
            return web.json_response(fault[1], status=fault[0])
        if fault == "too_long":
            return web.json_response({"error": {"message": "too long", "param": "input_tokens"}}, status=400)
        text = self.script(body)
        finish_reason = fault if fault in ("abort", "length", "content_filter") else "stop"
        usage = {
            "prompt_tokens": len(get_request_prompt(body)) // 4 + count_video_tokens(body),
            "completion_tokens": len(text or "") // 4,
        }
        logprobs = getattr(text, "logprobs", None) if body.get("logprobs") else None
        choice = {"message": {"content": text}, "finish_reason": finish_reason, "logprobs": logprobs}
        payload = json.dumps({"choices": [choice], "usage": usage})
        if fault == "reset":
            request.transport.abort()
        elif fault is None and self.record_requests and not is_handshake:
            self.answered_requests.append(body)
        return web.Response(text=payload[:30] if fault == "cut" else payload, content_type="application/json")
