"""The fingerprints of a set of videos, and the comparison of two such sets."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from cuegate_assets.contamination.origins import get_video_origin_key
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.fingerprint import (
    QUERY_FPS,
    REFERENCE_FPS,
    SIGNATURE_VERSION,
    SerializedVideoFingerprint,
    VideoFingerprint,
    compute_signature,
)
from cuegate_assets.video.matching import find_video_copies
from cuegate_assets.video.probe import TransientDecodeError, UnreadableVideoError

ContentHashes = Mapping[str, str | None]  # each video's content hash by its path; None if the file is missing
VideoPair = tuple[str, str]  # a query video and a reference video
_MIN_COPY_FRACTION = 0.7  # of a copy, matched in the original. Videos that share only an intro have less


@dataclass(frozen=True)
class FingerprintSet:
    videos: list[str]
    stream_hashes: dict[
        str, str
    ]  # for each existing video, its packet hash, or its content hash if it cannot be decoded
    fingerprints: dict[str, VideoFingerprint]  # by packet hash
    content_order: list[str]  # `videos` sorted by their hashes, which no path or input order changes
    has_transient_error: bool

    @classmethod
    def fingerprint_videos(
        cls, decoders: DecoderPool, video_root: Path, content_hashes: ContentHashes, fps: int
    ) -> Self:
        streams = {name: content_hash for name, content_hash in content_hashes.items() if content_hash}
        jobs = [DecodeJob(video_root / name, content_hash, (fps,)) for name, content_hash in streams.items()]
        results = decoders.run_jobs_with_cache("Fingerprints", compute_signature, jobs, SIGNATURE_VERSION)
        fingerprints = {}
        for name, result in zip(list(streams), results, strict=True):
            if not isinstance(result, UnreadableVideoError):
                signature = SerializedVideoFingerprint(*result)
                streams[name] = signature.stream_hash
                fingerprints[signature.stream_hash] = VideoFingerprint.deserialize_fingerprint(signature)
        content_order = sorted(
            content_hashes, key=lambda name: (streams.get(name, ""), content_hashes[name] or "", name)
        )
        has_transient_error = any(isinstance(result, TransientDecodeError) for result in results)
        return cls(list(content_hashes), streams, fingerprints, content_order, has_transient_error)

    @classmethod
    def load_cached_fingerprints(cls, decoders: DecoderPool, hashes: list[str], fps: int) -> Self:
        """Return the videos among `hashes` whose fingerprints are cached, each named by its content hash."""
        cached = itertools.compress(hashes, decoders.has_cached_results(SIGNATURE_VERSION, hashes, (fps,)))
        return cls.fingerprint_videos(decoders, Path(), {content_hash: content_hash for content_hash in cached}, fps)

    def get_videos_with_distinct_frames(self) -> set[str]:
        """Return the videos that change enough for an edited copy to be recognized."""
        distinctive = {
            stream for stream, fingerprint in self.fingerprints.items() if fingerprint.has_enough_distinct_frames
        }
        return {name for name, stream in self.stream_hashes.items() if stream in distinctive}


class CopyAndUndecidedVideoPairs(NamedTuple):
    """Each video that has a match is in some pair, but where many videos match each other not every pair is listed."""

    copies: list[VideoPair]
    undecided: list[VideoPair]  # visually similar, with no evidence that they differ


def _group_videos_by_key(videos: Iterable[str], get_key: Callable[[str], str | None]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in videos:
        if key := get_key(name):
            groups.setdefault(key, []).append(name)
    return groups


def _pair_videos_across_groups(
    queries: Mapping[str, list[str]], references: Mapping[str, list[str]], key_pairs: Iterable[tuple[str, str]]
) -> Iterator[VideoPair]:
    """For each pair of keys, pair every video of both groups with the first of the other group."""
    for query_key, reference_key in key_pairs:
        yield from ((name, references[reference_key][0]) for name in queries[query_key])
        yield from ((queries[query_key][0], name) for name in references[reference_key][1:])


def _compare_fingerprint_sets_in_order(
    queries: FingerprintSet,
    query_order: list[str],
    references: FingerprintSet,
    reference_order: list[str],
    min_fraction: float,
) -> CopyAndUndecidedVideoPairs:
    """Search each distinct stream once. Where not every pair is listed, those with the first videos are."""
    query_groups, reference_groups = (
        _group_videos_by_key(query_order, queries.stream_hashes.get),
        _group_videos_by_key(reference_order, references.stream_hashes.get),
    )
    matches = find_video_copies(
        {stream: queries.fingerprints[stream] for stream in query_groups if stream in queries.fingerprints},
        {stream: references.fingerprints[stream] for stream in reference_groups if stream in references.fingerprints},
    )
    copies = [(stream, stream) for stream in query_groups if stream in reference_groups]
    copies += [pair for pair, fraction in matches.copies.items() if fraction >= min_fraction]
    return CopyAndUndecidedVideoPairs(
        list(_pair_videos_across_groups(query_groups, reference_groups, copies)),
        list(_pair_videos_across_groups(query_groups, reference_groups, sorted(matches.undecided))),
    )


def compare_fingerprint_sets(
    queries: FingerprintSet, references: FingerprintSet, min_fraction: float = 0
) -> CopyAndUndecidedVideoPairs:
    """Find the `queries` with at least `min_fraction` of their duration in one of the dense `references`."""
    return _compare_fingerprint_sets_in_order(
        queries, queries.content_order, references, references.content_order, min_fraction
    )


def find_shared_footage(
    queries: FingerprintSet, references: FingerprintSet, min_fraction: float = 0
) -> list[VideoPair]:
    """Return the copies that `compare_fingerprint_sets` finds."""
    return compare_fingerprint_sets(queries, references, min_fraction).copies


def _pair_videos_by_origin(queries: FingerprintSet, references: FingerprintSet) -> Iterator[VideoPair]:
    query_groups, reference_groups = (
        _group_videos_by_key(side.content_order, get_video_origin_key) for side in (queries, references)
    )
    return _pair_videos_across_groups(
        query_groups, reference_groups, ((key, key) for key in query_groups if key in reference_groups)
    )


def pair_videos_by_origin_or_footage(
    queries: FingerprintSet, references: FingerprintSet, min_fraction: float = 0
) -> list[VideoPair]:
    """Return the pairs that are named as cuts of one source, followed by those of `find_shared_footage`."""
    return list(
        dict.fromkeys(
            [*_pair_videos_by_origin(queries, references), *find_shared_footage(queries, references, min_fraction)]
        )
    )


def map_copies_to_originals(fingerprint_set: FingerprintSet) -> dict[str, str]:
    """Map each video that is a copy or a cut of an earlier one in `fingerprint_set.videos` to the earliest such."""
    rank = {name: index for index, name in enumerate(fingerprint_set.videos)}
    pairs = _compare_fingerprint_sets_in_order(
        fingerprint_set, fingerprint_set.videos, fingerprint_set, fingerprint_set.videos, _MIN_COPY_FRACTION
    ).copies
    latest_first = sorted(pairs, key=lambda pair: rank[pair[1]], reverse=True)
    return {copy: original for copy, original in latest_first if rank[original] < rank[copy]}


class TrainValidationVideoOverlap(NamedTuple):
    shared: dict[str, str]  # for each validation video whose source is also in training, a training video of it
    undecided: list[str]  # the other validation videos for which that cannot be ruled out


def find_train_validation_video_overlap(
    decoders: DecoderPool, video_root: Path, train: ContentHashes, validation: ContentHashes
) -> TrainValidationVideoOverlap:
    """Compare the videos of `validation` with those of `train`, by name and by footage."""
    if not (train and validation):
        return TrainValidationVideoOverlap({}, [])
    queries = FingerprintSet.fingerprint_videos(decoders, video_root, train, QUERY_FPS)
    references = FingerprintSet.fingerprint_videos(decoders, video_root, validation, REFERENCE_FPS)
    comparison = compare_fingerprint_sets(queries, references)
    pairs = [*_pair_videos_by_origin(queries, references), *comparison.copies]
    shared = {validation_video: train_video for train_video, validation_video in reversed(pairs)}
    undecided = {name for _, name in comparison.undecided}
    undecided |= {
        name
        for name in validation
        if queries.has_transient_error or references.stream_hashes.get(name) not in references.fingerprints
    }
    return TrainValidationVideoOverlap(shared, sorted(undecided - shared.keys()))
