"""`cuegate compare`."""

from pathlib import Path

import click

from cuegate_assets.cli.options import EXISTING_DIRECTORY


@click.command("compare")
@click.argument("left", type=EXISTING_DIRECTORY)
@click.argument("right", type=EXISTING_DIRECTORY)
def run_compare_command(left: Path, right: Path) -> None:
    """Compare the builds in two output directories."""
    from cuegate_assets.cli.printing import print_table
    from cuegate_assets.datasets.comparison import compare_training_tables
    from cuegate_assets.reports.build_comparison import compare_builds

    tables = compare_builds(left, right) | compare_training_tables(left, right)
    tables["What differs"] = tables.pop("What differs")  # moved last, next to the difference count
    for title, rows in tables.items():
        header = [title, str(left), str(right)]
        if title == "Drop rate":
            header.append("Change")
        print_table(header, rows)
    difference_count = len(tables["What differs"])
    if difference_count == 0:
        click.echo("\nNo setting, model, prompt or input differs.")
    elif difference_count > 1:
        click.echo(f"\n{difference_count} things differ, so no change above can be credited to one.")
