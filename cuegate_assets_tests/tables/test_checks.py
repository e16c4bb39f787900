import polars as pl
import pytest

from cuegate_assets.tables import checks
from cuegate_assets.tables.outcome import DROPS, Outcome
from cuegate_assets.tables.store import TableStore

ROW = {"id": "a", "stage": "s", "reason": "r", "detail": "d"}


@pytest.fixture
def write_store(tmp_path):
    def write_row(rows_in, row):
        metadata_fields = {"code_version": "", "inputs": {}, "settings": {}, "settled": True, "usage": {}, "seconds": 0}
        with TableStore(tmp_path).write_uncommitted_table(
            DROPS, [Outcome(rows_in, DROPS.build_frame([row]))]
        ) as pending:
            pending.commit(**metadata_fields)
        return TableStore(tmp_path)

    return write_row


def test_funnel_check_fails_on_unaccounted_row(write_store):
    assert checks.check_row_counts_reconcile(write_store(1, ROW), "drops").status == "pass"
    assert checks.check_row_counts_reconcile(write_store(2, ROW), "drops").status == "fail"


def test_schema_check_fails_on_null_or_modified_file(write_store):
    assert checks.check_table_integrity_and_schema(write_store(1, ROW | {"reason": None}), DROPS).offenders == [
        "reason"
    ]
    store = write_store(1, ROW)
    assert checks.check_table_integrity_and_schema(store, DROPS).status == "pass"
    pl.DataFrame([ROW | {"id": "b"}]).write_parquet(store.get_table_path("drops"))
    assert checks.check_table_integrity_and_schema(store, DROPS).status == "fail"
