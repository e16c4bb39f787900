"""The loopback HTTP server that serves the review pages and records reviewers' decisions."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

from aiohttp import web
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from cuegate_assets.common.errors import CueGateError, translate_io_errors
from cuegate_assets.common.files import create_file_if_absent, get_file_stat
from cuegate_assets.common.validation_errors import describe_validation_error
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.review_entries import ReviewFilter, ReviewIndex, ReviewTarget
from cuegate_assets.pipeline.stage import DatasetDefinition
from cuegate_assets.review.decisions import (
    ReviewDecisions,
    ReviewVerdict,
    append_review_decisions,
    create_review_decision,
)
from cuegate_assets.review.media import ReviewMedia, get_media_cache_path, get_media_file_name
from cuegate_assets.review.page import (
    PAGE_FILES,
    build_review_page_overview,
    format_review_data_as_javascript,
    serialize_review_entry,
)
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.encode import encode_browser_compatible_mp4
from cuegate_assets.video.probe import UnreadableVideoError
from cuegate_assets.video.stills import StillFrameRequest, extract_thumbnails

_MAX_PAGE_SIZE = 100
_ALLOWED_HOSTS = ("127.0.0.1", "localhost")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",  # otherwise another site could load data.js or a frame
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class _ReviewEntriesQueryParams(BaseModel):
    status: str = ""
    video: str = ""
    search: str = ""
    row: str = ""
    sample: bool = False
    first: NonNegativeInt = 0
    count: int = Field(default=10, ge=0, le=_MAX_PAGE_SIZE)


class _ReviewDecisionRequestBody(BaseModel):
    entry: str
    subject: str
    verdict: ReviewVerdict
    sampled: bool = False


@web.middleware
async def _enforce_same_origin_and_map_errors(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """Reject a foreign `Host` or a cross-origin POST. Map errors to HTTP statuses, and add the security headers."""
    is_cross_origin_post = request.method == "POST" and request.headers.get("Origin") != f"http://{request.host}"
    if request.host.partition(":")[0] not in _ALLOWED_HOSTS or is_cross_origin_post:
        raise web.HTTPForbidden(
            text=f"Host {request.host!r} or Origin {request.headers.get('Origin')!r} is not allowed: "
            f"expected a same-origin request to {' or '.join(_ALLOWED_HOSTS)}."
        )
    try:
        with translate_io_errors():
            response = await handler(request)
    except ValidationError as error:
        raise web.HTTPBadRequest(text=describe_validation_error(error.errors()[0])) from None
    except CueGateError as error:
        raise web.HTTPConflict(text=str(error)) from None
    response.headers.update(_RESPONSE_HEADERS)
    return response


def _serialize_target_verdict(review_decisions: ReviewDecisions, subject: ReviewTarget) -> dict[str, str]:
    return {"id": subject.id, "kind": subject.kind, "verdict": review_decisions.get_verdict(subject.id, subject.about)}


class _DatasetReviewHandlers:
    """The request handlers of one dataset. They reload its tables and the decisions file when those change."""

    def __init__(self, graph: StageGraph, dataset: DatasetDefinition, decoders: DecoderPool) -> None:
        self._graph, self._dataset, self._decoders = graph, dataset, decoders
        self._served_media: dict[str, ReviewMedia] = {}  # by file name. Only media that a response has linked is served
        self._load_index_cached = functools.lru_cache(1)(lambda _: dataset.load_review_index(graph.store))
        self._load_decisions_cached = functools.lru_cache(1)(
            lambda _: ReviewDecisions(graph.settings.decisions, dataset.name)
        )

    def _get_table_file_stats(self) -> tuple[Any, ...]:
        return tuple(
            get_file_stat(self._graph.store.get_table_path(stage.name))
            for stage in self._dataset.stages
            if not stage.output_directory
        )

    def get_review_index(self) -> ReviewIndex:
        return self._load_index_cached(self._get_table_file_stats())

    def build_routes(self) -> list[web.RouteDef]:
        base = f"/{self._dataset.name}"
        return [
            web.get(rf"{base}/{{name:(index\.html|page\.css|page\.js)?}}", self._serve_static_file),
            web.get(f"{base}/data.js", self._serve_overview_script),
            web.get(f"{base}/entries", self._serve_entries),
            web.get(f"{base}/media/{{name}}", self._serve_media),
            web.post(f"{base}/decisions", self._record_decision),
        ]

    async def _serve_static_file(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(PAGE_FILES[request.match_info["name"] or "index.html"])

    async def _serve_overview_script(self, _: web.Request) -> web.Response:
        written_ns = max((file_stat.modified_ns for file_stat in self._get_table_file_stats() if file_stat), default=0)
        data = build_review_page_overview(
            self._dataset.name, self.get_review_index(), datetime.fromtimestamp(written_ns / 1e9, UTC)
        )
        data |= {
            "datasets": [dataset.name for dataset in self._graph.datasets],
            "output": self._graph.store.output.name,
        }
        return web.Response(text=format_review_data_as_javascript(data), content_type="text/javascript")

    def _register_media_url(self, media: ReviewMedia) -> str:
        self._served_media[get_media_file_name(media)] = media
        return f"media/{get_media_file_name(media)}"

    async def _serve_entries(self, request: web.Request) -> web.Response:
        query, review_index = _ReviewEntriesQueryParams.model_validate(dict(request.query)), self.get_review_index()
        row_indices = review_index.find_matching_row_indices(
            ReviewFilter(query.status, query.video, query.search, query.row, query.sample)
        )
        review_decisions = self._load_decisions_cached(get_file_stat(self._graph.settings.decisions))
        serialize_mark = functools.partial(_serialize_target_verdict, review_decisions)
        entries = [
            serialize_review_entry(entry, self._register_media_url, serialize_mark)
            for entry in review_index.load_entries_with_evidence(
                review_index.index[row_indices.slice(query.first, query.count)]
            )
        ]
        return web.json_response({"total": len(row_indices), "entries": entries})

    async def _record_decision(self, request: web.Request) -> web.Response:
        """Append a decision to the decisions file, and respond with the entry's current marks.

        In the random sample, a wrong fact also marks its row wrong, which the dataset card's accuracy depends on.
        """
        payload, review_index = (
            _ReviewDecisionRequestBody.model_validate_json(await request.read()),
            self.get_review_index(),
        )
        for entry in review_index.load_entries_with_evidence(
            review_index.filter_index(ReviewFilter(row=payload.entry)).head(1)
        ):
            for subject in (subject for subject in entry.all_review_targets if subject.id == payload.subject):
                build_decision = functools.partial(
                    create_review_decision,
                    dataset=self._dataset.name,
                    verdict=payload.verdict,
                    sampled=payload.sampled,
                    video=entry.video,
                )
                decisions = [build_decision(subject)]
                if payload.sampled and subject.kind == "fact" and payload.verdict == "wrong" and entry.subject:
                    decisions.append(build_decision(entry.subject, cause=subject.id))
                append_review_decisions(self._graph.settings.decisions, decisions)
                review_decisions = self._load_decisions_cached(get_file_stat(self._graph.settings.decisions))
                return web.json_response(
                    [_serialize_target_verdict(review_decisions, target) for target in entry.all_review_targets]
                )
        raise web.HTTPNotFound(
            text=f"Subject {payload.subject!r} of entry {payload.entry!r} is no longer in the build. Reload the page."
        )

    async def _serve_media(self, request: web.Request) -> web.StreamResponse:
        if not (media := self._served_media.get(request.match_info["name"])):
            raise web.HTTPNotFound
        if not (cache_path := get_media_cache_path(media, self._decoders)).exists():
            create_file_if_absent(cache_path, await self._render_thumbnail_or_clip(media))
        return web.FileResponse(cache_path)

    async def _render_thumbnail_or_clip(self, media: ReviewMedia) -> bytes:
        if isinstance(media, StillFrameRequest):
            jpegs = await asyncio.wrap_future(
                self._decoders.submit_job(extract_thumbnails, DecodeJob(media.path, media.content_hash, ([media],)))
            )
            if not isinstance(jpegs, UnreadableVideoError) and media in jpegs:
                return jpegs[media]
        else:
            job = DecodeJob(media.clip.path, media.clip.content, (media.clip, media.length_s))
            if isinstance(
                clip := await asyncio.wrap_future(self._decoders.submit_job(encode_browser_compatible_mp4, job)), bytes
            ):
                return clip
        raise web.HTTPNotFound(
            text=f"Cannot render {get_media_file_name(media)}: its video is damaged at that time, "
            "or changed after the build."
        )


def create_review_app(graph: StageGraph, decoders: DecoderPool) -> web.Application:
    """Return the review application. Each dataset's index is preloaded, so that the first page opens quickly."""
    app = web.Application(middlewares=[_enforce_same_origin_and_map_errors])
    for dataset in graph.datasets:
        handlers = _DatasetReviewHandlers(graph, dataset, decoders)
        review_index = handlers.get_review_index()
        _ = review_index.status_counts, review_index.load_entries_with_evidence(review_index.index.head(1))
        app.add_routes(handlers.build_routes())

    async def redirect_to_first_dataset(_: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{graph.datasets[0].name}/")

    app.add_routes([web.get("/", redirect_to_first_dataset)])
    return app
