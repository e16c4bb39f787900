"""Single HTTP requests to an OpenAI-style server, without retries."""

import asyncio
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

import aiohttp

from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.backends.redaction import get_api_key, redact_api_key
from cuegate_assets.models.backends.responses import HttpClientError, RetryableRequestError, parse_chat_response
from cuegate_assets.models.request import Completion

_MODEL_LIST_TIMEOUT = aiohttp.ClientTimeout(total=10, sock_connect=3)


@dataclass(frozen=True)
class ServerReplica:
    url: str
    rank: int | None = None  # among the data-parallel engines behind one vLLM server

    @cached_property
    def routing_headers(self) -> dict[str, str]:
        return {} if self.rank is None else {"X-data-parallel-rank": str(self.rank)}

    @cached_property
    def proxy_url(self) -> str | None:
        """The proxy that the environment sets for `url`. None for loopback, which a proxy could not reach."""
        address = urlsplit(self.url)
        if address.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(address.netloc):
            return None
        proxy = urllib.request.getproxies().get(address.scheme)
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy


class HttpTransport:
    """A connection pool for one model. No text that it returns contains the API key."""

    def __init__(self, model: ModelSettings) -> None:
        self._model, self._api_key = model, get_api_key(model)
        self._headers = {"Content-Type": "application/json"}
        if self._api_key:
            self._headers["Authorization"] = f"Bearer {self._api_key}"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=model.timeout_s, sock_connect=10),
        )

    async def close(self) -> None:
        await self._session.close()

    async def post_chat(
        self, replica: ServerReplica, body: bytes, scored_choices: Sequence[str]
    ) -> Completion | HttpClientError | RetryableRequestError:
        url, headers = f"{replica.url}/chat/completions", self._headers | replica.routing_headers
        try:
            async with self._session.post(
                url, data=body, headers=headers, proxy=replica.proxy_url, allow_redirects=False
            ) as response:
                payload = await response.read()
        except aiohttp.ClientHttpProxyError as error:
            return RetryableRequestError(f"the proxy answered HTTP {error.status}", is_unreachable=True)
        except aiohttp.ClientConnectorError as error:
            return RetryableRequestError(str(error), is_unreachable=True)
        except aiohttp.ConnectionTimeoutError:
            return RetryableRequestError("connecting timed out", is_unreachable=True)
        except TimeoutError:
            return RetryableRequestError(f"no reply within timeout_s, {self._model.timeout_s:g} s")
        except aiohttp.ClientError as error:
            return RetryableRequestError(f"the connection broke: {type(error).__name__}")
        return parse_chat_response(response.status, payload, response.headers, scored_choices, self._api_key)

    async def fetch_served_model_paths(self, replica: ServerReplica) -> dict[str, str]:
        """Return each served model's `root` ("" if absent) by its id, or nothing if the server gives no list."""
        try:
            async with self._session.get(
                f"{replica.url}/models",
                headers=self._headers,
                proxy=replica.proxy_url,
                allow_redirects=False,
                timeout=_MODEL_LIST_TIMEOUT,
            ) as response:
                entries = (await response.json(content_type=None))["data"]
            roots = {str(entry["id"]): str(entry.get("root") or "") for entry in entries}
        except (aiohttp.ClientError, TimeoutError, KeyError, TypeError, ValueError):
            return {}
        return {
            redact_api_key(name, self._api_key): redact_api_key(root, self._api_key) for name, root in roots.items()
        }

    async def fetch_model_weights_path(self, replica: ServerReplica) -> str:
        """Return the path or repository that `replica` loaded the model from, or "" if it reports none."""
        root = (await self.fetch_served_model_paths(replica)).get(self._model.model, "")
        return root.rstrip("/")


async def fetch_replica_weights_paths(model: ModelSettings) -> dict[str, str]:
    """Return the model's `root` by URL, for each replica that reports one."""
    transport = HttpTransport(model)
    try:
        roots = await asyncio.gather(
            *(transport.fetch_model_weights_path(ServerReplica(url)) for url in model.base_url)
        )
    finally:
        await transport.close()
    return {url: root for url, root in zip(model.base_url, roots, strict=True) if root}
