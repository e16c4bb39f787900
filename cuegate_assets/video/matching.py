"""Finding shared footage in two sets of fingerprints, and the pairs for which the comparison is inconclusive."""

from collections.abc import Mapping
from typing import NamedTuple

from cuegate_assets.video.alignment import compute_hash_track_match_fraction, mirror_hash_track
from cuegate_assets.video.fingerprint import VideoFingerprint
from cuegate_assets.video.hash_index import FingerprintMatchCandidate, find_candidate_track_pairs
from cuegate_assets.video.thumbnails import ThumbnailMatchLevel, compare_thumbnails, find_similar_thumbnails


class VideoCopyMatches(NamedTuple):
    """Pairs of a query's key and a reference's key."""

    copies: dict[tuple[str, str], float]  # with the fraction of the query that was found
    undecided: set[tuple[str, str]]  # visually similar, with no evidence that they differ


def find_video_copies(
    queries: Mapping[str, VideoFingerprint], references: Mapping[str, VideoFingerprint]
) -> VideoCopyMatches:
    """Compare `queries` with `references`, which must be dense. Two videos with one key are not compared.

    Where many videos share footage, not every pair is listed, but each is paired with some of those that come first.
    """
    query_keys, reference_keys = list(queries), list(references)
    candidates: dict[tuple[str, str], list[FingerprintMatchCandidate]] = {
        pair: [] for pair in _pair_videos_by_similar_thumbnail(queries, references)
    }
    for candidate in find_candidate_track_pairs(list(queries.values()), list(references.values())):
        candidates.setdefault((query_keys[candidate.query], reference_keys[candidate.reference]), []).append(candidate)
    matches = VideoCopyMatches({}, set())
    for (query_key, reference_key), track_pairs in sorted(candidates.items()):
        if query_key != reference_key:
            matched_fraction = _compute_fingerprint_match_fraction(
                queries[query_key], references[reference_key], track_pairs
            )
            if matched_fraction is None:
                matches.undecided.add((query_key, reference_key))
            elif matched_fraction:
                matches.copies[query_key, reference_key] = matched_fraction
    return matches


def _pair_videos_by_similar_thumbnail(
    queries: Mapping[str, VideoFingerprint], references: Mapping[str, VideoFingerprint]
) -> set[tuple[str, str]]:
    query_thumbnails, reference_thumbnails = (
        {key: fingerprint.thumbnail for key, fingerprint in side.items() if fingerprint.thumbnail}
        for side in (queries, references)
    )
    query_keys, reference_keys = list(query_thumbnails), list(reference_thumbnails)
    neighbors = find_similar_thumbnails(list(query_thumbnails.values()), list(reference_thumbnails.values()))
    return {(query_keys[query_index], reference_keys[reference_index]) for query_index, reference_index in neighbors}


def _compute_fingerprint_match_fraction(
    query: VideoFingerprint, reference: VideoFingerprint, track_pairs: list[FingerprintMatchCandidate]
) -> float | None:
    """Return the fraction of `query` that `reference` shows: 0 if they differ, and None if inconclusive."""
    is_undecided = False
    if query.thumbnail and reference.thumbnail:
        similarity = compare_thumbnails(query.thumbnail, reference.thumbnail)
        if query.is_still and reference.is_still:
            return {
                ThumbnailMatchLevel.EQUAL: 1.0,
                ThumbnailMatchLevel.SIMILAR: None,
                ThumbnailMatchLevel.DIFFERENT: 0.0,
            }[similarity]
        is_undecided = similarity is not ThumbnailMatchLevel.DIFFERENT
    for pair in track_pairs:
        track = query.tracks[pair.query_track]
        oriented_track = mirror_hash_track(track) if pair.is_mirrored else track
        if matched_fraction := compute_hash_track_match_fraction(
            oriented_track, reference.tracks[pair.reference_track]
        ):
            return matched_fraction
        is_undecided |= matched_fraction is None
    return None if is_undecided else 0
