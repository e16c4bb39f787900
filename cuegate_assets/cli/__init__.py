"""The `cuegate` command, with one module per subcommand. Subcommands import lazily, so that `--help` is fast."""

import atexit
import gc
import sys
from typing import Any

import click

from cuegate_assets.cli import audit, compare, evaluate, explain, init, localize, plan, reject, review, run, ui
from cuegate_assets.cli.options import print_error
from cuegate_assets.common.errors import CueGateError, translate_io_errors


class _ErrorHandlingCommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run a subcommand. Print a `CueGateError` without a traceback, and exit with its `exit_status`."""
        try:
            with translate_io_errors():
                return super().invoke(ctx)
        except CueGateError as error:
            print_error(str(error))
            sys.exit(error.exit_status)


@click.group(
    cls=_ErrorHandlingCommandGroup,
    commands=[
        run.run_demo_command,
        init.run_init_command,
        run.run_build_command,
        ui.run_ui_command,
        plan.run_plan_command,
        explain.run_explain_command,
        review.run_review_command,
        reject.run_reject_command,
        evaluate.run_evaluate_command,
        audit.run_audit_command,
        compare.run_compare_command,
        localize.run_localize_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="cuegate")
def main() -> None:
    """Build training data for video-language models."""
    gc.set_threshold(100_000)  # importing Dagster creates many objects and little garbage
    atexit.register(gc.freeze)  # skips a second of garbage collection of Dagster's modules at exit
