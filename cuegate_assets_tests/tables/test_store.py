from cuegate_assets.tables.outcome import DROPS, Outcome
from cuegate_assets.tables.store import TableStore


def write_empty_table(store):
    with store.write_uncommitted_table(DROPS, [Outcome(0, DROPS.build_frame([]))]) as pending:
        pending.commit(code_version="", inputs={}, settings={}, settled=True, usage={}, seconds=0)


def test_directory_at_metadata_path_counts_as_missing_and_is_backed_up(tmp_path):
    store, metadata_path = TableStore(tmp_path), tmp_path / "tables/records/drops.json"
    write_empty_table(store)
    metadata_path.unlink()
    metadata_path.mkdir()
    (metadata_path / "notes.txt").write_text("user content")
    assert not store.has_table("drops")
    write_empty_table(store)
    assert store.is_table_intact("drops")
    assert [path.read_text() for path in (tmp_path / "set_aside").rglob("notes.txt")] == ["user content"]
