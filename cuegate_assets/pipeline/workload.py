"""The size of a dataset's input, by which `cuegate plan` scales the requests of an earlier build."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.decoder_pool import DecoderPool


@dataclass(frozen=True)
class DatasetInputSize:
    """The usable videos or questions of a dataset."""

    # In caption segments or rows. An item's key changes when the item is replaced, but not when its file moves.
    item_sizes: Counter[str]
    summary: str  # describes the input, and what the settings will drop


@dataclass(frozen=True)
class DatasetInputSizeEstimator:
    """The functions that measure a dataset's `DatasetInputSize`."""

    table: str  # the table that lists the dataset's usable input
    read_from_store: Callable[[TableStore], DatasetInputSize]  # reads that table
    estimate_from_files: Callable[
        [DecoderPool, Sequence[TableStore]], DatasetInputSize
    ]  # reads the input files, and earlier builds' tables
