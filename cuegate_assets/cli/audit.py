"""`cuegate audit`."""

import dataclasses
import json
import sys
from pathlib import Path

import click

from cuegate_assets.common.errors import UsageError


@click.command("audit")
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def run_audit_command(table: Path, as_json: bool) -> None:
    """Check any verl-style Parquet file for defects and shortcuts."""
    from cuegate_assets.cli.printing import print_table
    from cuegate_assets.datasets.audit import run_checks_on_verl_table

    results = run_checks_on_verl_table(table)
    if as_json:
        click.echo(
            json.dumps({"checks": {name: dataclasses.asdict(result) for name, result in results.items()}}, indent=1)
        )
    else:
        print_table(
            ("Check", "Status", "Result"), ((name, result.status, result.summary) for name, result in results.items())
        )
    if any(result.status == "fail" for result in results.values()):
        sys.exit(1)
    if all(result.status == "unknown" for result in results.values()):
        raise UsageError(f"No check applies to {table}: expected the columns `prompt` and `reward_model.ground_truth`.")
