"""Console output. User text is never parsed as markup, and its terminal control characters are escaped."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cuegate_assets.common.text import escape_control_characters

_LOG_WIDTH = 160
_console = Console(markup=False, highlight=False, emoji=False, width=None if Console().is_terminal else _LOG_WIDTH)
_STATUS_COLORS = {
    "pass": "green",
    "ready": "green",
    "warn": "yellow",
    "fail": "red",
    "not ready": "red",
    "unknown": "yellow",
}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a blank line and the table, or nothing if `rows` is empty."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(Text(escape_control_characters(str(cell)), _STATUS_COLORS.get(str(cell), "")) for cell in row))
    if table.row_count:
        _console.print()
        _console.print(table)


def print_line(text: str = "") -> None:
    _console.print(escape_control_characters(text), soft_wrap=True)


def print_omitted_row_counts(counts_by_table: Mapping[str, Mapping[str, int]]) -> None:
    """Print the number of omitted rows for each trainer table and reason in `counts_by_table`."""
    for table, reasons in counts_by_table.items():
        for reason, count in reasons.items():
            print_line(f"  Left out of {table}: {count:,}, where {reason}")
