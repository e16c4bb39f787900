import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.tables.schema import LazyTablePartitionReader, partition_by_column


@given(count=st.integers(0, 600), step=st.sampled_from([1, -97]))
def test_lazy_groups_equal_in_memory_partitions_in_any_access_order(count, step):
    names = [str(group) for group in range(count) for _ in range(1 + group % 3)]
    frame = pl.DataFrame({"name": names}, {"name": pl.String}).with_row_index("row")
    groups, expected = LazyTablePartitionReader(frame.lazy(), "name"), partition_by_column(frame, "name")
    assert (groups.values, groups.height) == (list(expected), frame.height)
    assert all(groups[name].equals(expected[name]) for name in groups.values[::step])
