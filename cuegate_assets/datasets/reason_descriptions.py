"""Descriptions of the statuses and drop reasons that both datasets use."""

from cuegate_assets.models.request import FailureReason

SHARED_MEANINGS: dict[str, str] = {
    "train": "It is kept, for training",
    "validation": "It is kept, and held out for validation",
    "kept": "It passed every stage",
    "pending": "The stages that decide it have not been built",
    "benchmark_overlap": "The video is also in a benchmark",
    "rejected_by_reviewer": "A reviewer marked it wrong, or a fact that it uses",
    # Only the stored tables of 0.2.1 have these two.
    "future_frames": "A trainer's loader would have shown frames from after the question",
    "unverified": "The trainer's loader was not installed, so the video could not be tested",
    FailureReason.PROMPT_TOO_LONG: "A request about it did not fit the model's context",
    FailureReason.MALFORMED_REPLY: "The model gave no usable reply in three tries",
    FailureReason.REQUEST_FAILED: "The server refused a request about it",
    FailureReason.UNREADABLE: "The video cannot be decoded",
}
