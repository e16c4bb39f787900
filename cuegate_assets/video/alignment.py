"""Full comparison of two hash tracks: whether one time offset aligns them, and what fraction of them is similar."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuegate_assets.video.fingerprint import MAX_DISTANCE, MIRROR_MASK, Track, find_frame_hash_change_indices

_MIN_VOTES = {"appearance": 3, "motion": 4}
# A video that was cut together from several excerpts has an offset for each.
_MIN_EXCERPT_VOTES, _MIN_EXCERPT_AGREEMENT = 6, 0.8
_MIN_SCENE_CHANGE = 2 * MAX_DISTANCE  # bits; no one frame is close to two that are further apart
_MIN_OVERLAP_S = 4
_CONCLUSIVE_VOTES = 8
_MIN_VOTE_SPAN_S = 1.8  # three consecutive frames of a sparse query span more
_MAX_MOTION_DISTANCE = 10  # bits, at a known offset
_PART_S = 3  # a query is found in parts of this length, since in fast motion many single frames are missed
_BIN_S = 0.5
_MAX_VOTERS = 2000  # a longer query is subsampled
_BLOCK_CELLS = 2**20  # of the distance matrix in memory at once
# Two recordings of one scene differ if a track has motion in this many seconds, and the other has little of it.
_MIN_MOTION_S, _MAX_COMMON_MOTION = 6, 0.15


class _AlignmentOffsetVotes(NamedTuple):
    """The query's distinct frames, the voters, each with its nearest reference frames within `MAX_DISTANCE`."""

    field: str  # the hash that was compared
    voters: Track
    run_lengths: NDArray[np.intp]  # the number of frames that each voter represents
    voter_indices: NDArray[np.intp]  # one for each vote
    offsets: NDArray[np.float32]  # one for each vote: the reference frame's time minus the voter's
    reference_fraction: float  # of the reference's seconds, with a frame that is close to any voter

    @property
    def similar_query_fraction(self) -> float:
        return float(self.run_lengths[np.unique(self.voter_indices)].sum() / max(1, self.run_lengths.sum()))


def mirror_hash_track(track: Track) -> Track:
    mirrored = track.copy()
    mirrored["appearance"] ^= MIRROR_MASK
    mirrored["motion"][track["motion"] != 0] ^= MIRROR_MASK
    return mirrored


def compute_hash_track_match_fraction(query: Track, reference: Track) -> float | None:
    """Return the fraction of `query` that the dense `reference` shows: 0 if they differ, None if inconclusive.

    It is inconclusive if most of one track resembles the other, no offset aligns them, and it has too little motion.
    """
    by_appearance = _collect_time_offset_votes(query, reference, "appearance")
    if not len(by_appearance.offsets):
        return 0
    if appearance_fraction := _measure_track_match_fraction(query, reference, by_appearance):
        return appearance_fraction
    moving_query, moving_reference = (track[track["motion"] != 0] for track in (query, reference))
    by_motion = _collect_time_offset_votes(moving_query, moving_reference, "motion")
    if matched_fraction := _measure_track_match_fraction(query, reference, by_motion):
        return matched_fraction
    if appearance_fraction is None:
        return None
    for similar_fraction, moving_frames, common_motion in (
        (by_appearance.similar_query_fraction, moving_query, by_motion.similar_query_fraction),
        (by_appearance.reference_fraction, moving_reference, by_motion.reference_fraction),
    ):
        has_motion = _count_distinct_seconds(moving_frames) >= _MIN_MOTION_S
        if similar_fraction >= 0.5 and not (has_motion and common_motion <= _MAX_COMMON_MOTION):
            return None
    return 0


def _collect_time_offset_votes(query: Track, reference: Track, field: str) -> _AlignmentOffsetVotes:
    indices = find_frame_hash_change_indices(query[field])
    indices = indices[:: 1 + len(indices) // _MAX_VOTERS]
    voters, pairs, is_reference_close = query[indices], [np.empty((0, 2), np.intp)], np.zeros(len(reference), bool)
    block_size = 1 + _BLOCK_CELLS // max(1, len(reference))
    for start in range(0, len(voters), block_size):
        block = voters[start : start + block_size, None]
        distances = np.bitwise_count(block[field] ^ reference[field])
        is_close = distances <= MAX_DISTANCE
        if field == "motion":  # equal motion in another scene is a coincidence
            is_close &= np.bitwise_count(block["appearance"] ^ reference["appearance"]) <= MAX_DISTANCE
        if is_close.any():
            is_reference_close |= is_close.any(axis=0)
            is_nearest = is_close & (distances == distances.min(axis=1, keepdims=True))
            pairs.append(np.argwhere(is_nearest) + np.array([start, 0]))
    voter_indices, reference_indices = np.concatenate(pairs).T
    offsets = reference["time"][reference_indices] - voters["time"][voter_indices]
    reference_fraction = _count_distinct_seconds(reference[is_reference_close]) / max(
        1, _count_distinct_seconds(reference)
    )
    return _AlignmentOffsetVotes(
        field, voters, np.diff(indices, append=len(query)), voter_indices, offsets, reference_fraction
    )


def _count_distinct_seconds(track: Track) -> int:
    return len(np.unique(track["time"] // 1))


def _find_consensus_time_offset(votes: _AlignmentOffsetVotes) -> tuple[float, Track] | None:
    """Return the offset on which the voters agree, with those voters.

    In a copy the votes agree. From one fixed camera at two times, all frames are similar, and the votes scatter.
    """
    voter_indices, voter_ranks = np.unique(votes.voter_indices, return_inverse=True)
    voter_count, min_votes = len(voter_indices), _MIN_VOTES[votes.field]
    if voter_count < min_votes:
        return None
    bins = np.floor(votes.offsets / _BIN_S).astype(np.int64)
    keys = np.concatenate([(bins + shift) * voter_count + voter_ranks for shift in (0, 1)])  # overlapping bins
    bins, ranks = np.divmod(np.unique(keys), voter_count)
    bins, starts, counts = np.unique(bins, return_index=True, return_counts=True)
    is_majority = (counts >= min_votes) & (2 * counts >= voter_count)
    spans = ranks[starts + counts - 1] - ranks[starts] + 1
    is_excerpt = (counts >= _MIN_EXCERPT_VOTES) & (counts >= _MIN_EXCERPT_AGREEMENT * spans)
    if not (agreed := np.flatnonzero(is_majority | is_excerpt)).size:
        return None
    best = agreed[counts[agreed].argmax()]
    voters = votes.voters[voter_indices[ranks[starts[best] : starts[best] + counts[best]]]]
    return (float(bins[best] * _BIN_S), voters) if len(np.unique(voters[votes.field])) >= min_votes else None


def _measure_track_match_fraction(query: Track, reference: Track, votes: _AlignmentOffsetVotes) -> float | None:
    """Return the fraction of the query's parts that `reference` shows at the offset on which `votes` agree.

    It is 0 if they agree on none, and None if the few that agree are no proof.
    """
    if not (agreement := _find_consensus_time_offset(votes)):
        return 0
    offset, voters = agreement
    times = query["time"] + offset
    indices = (np.searchsorted(reference["time"], times)[:, None] + np.arange(-4, 4)).clip(0, len(reference) - 1)
    nearby = reference[indices]
    is_simultaneous = np.abs(nearby["time"] - times[:, None]) <= 2 * _BIN_S
    is_close = np.bitwise_count(nearby["appearance"] ^ query["appearance"][:, None]) <= MAX_DISTANCE
    is_matched = (is_simultaneous & is_close).any(axis=1)

    # A few similar frames may agree by chance, so then the rest of the overlap must agree too.
    first, last = reference["time"][[0, -1]]
    shorter_s = min(np.ptp(times), last - first)
    scene_count = len(find_frame_hash_change_indices(voters[votes.field], _MIN_SCENE_CHANGE))
    if len(voters) < _MIN_EXCERPT_VOTES and scene_count < _MIN_VOTES[votes.field]:
        overlap_s = min(times[-1], last) - max(times[0], first)
        in_overlap = (times >= first - _BIN_S) & (times <= last + _BIN_S)
        if overlap_s < min(_MIN_OVERLAP_S, shorter_s / 2) or 3 * is_matched.sum() < 2 * in_overlap.sum():
            return 0
    # Two takes of one action, such as two people who walk to the same spot, align briefly or differ in motion.
    if len(voters) < _CONCLUSIVE_VOTES:
        start, end = voters["time"][[0, -1]]
        is_moving = (query["motion"] != 0) & (query["time"] >= start) & (query["time"] <= end)
        motion_distances = np.bitwise_count(nearby["motion"] ^ query["motion"][:, None])[is_moving]
        has_other_motion = is_moving.sum() >= 2 and motion_distances.min() > _MAX_MOTION_DISTANCE
        if has_other_motion or end - start < min(_MIN_VOTE_SPAN_S, shorter_s / 3):
            return None
    parts = query["time"] // _PART_S
    return len(np.unique(parts[is_matched])) / len(np.unique(parts))
