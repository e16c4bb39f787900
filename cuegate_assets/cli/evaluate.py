"""`cuegate evaluate`."""

import dataclasses
import json
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cuegate_assets.cli.options import config_option, load_existing_build_graph, pilot_option
from cuegate_assets.common.errors import UsageError

if TYPE_CHECKING:
    from cuegate_assets.config.models import ModelSettings


@click.command("evaluate")
@click.argument("model")
@click.option("--base-url", multiple=True, help="The server's URL. Repeat the option for each replica.")
@click.option("--backend", type=click.Choice(["endpoint", "vllm", "embedded"]), default="endpoint", show_default=True)
@click.option("--thinking", is_flag=True, help="Enable the model's thinking mode.")
@click.option("--max-tokens", type=click.IntRange(1), help="Maximum tokens per reply. Default: the dataset's limit.")
@click.option("--dialect", type=click.Choice(["vllm", "openai"]), default="vllm", show_default=True)
@click.option("--frames-as", type=click.Choice(["video", "images"]), default="video", show_default=True)
@click.option(
    "--extra-body",
    metavar="YAML",
    help="Fields to merge into each request, such as '{seed: null}'. Default: the solver's, on the solver's server.",
)
@click.option("--split", type=click.Choice(["validation", "train"]), default="validation", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@config_option
@pilot_option
def run_evaluate_command(config: Path | None, pilot: bool, split: str, as_json: bool, **model_options: Any) -> None:
    """Score MODEL on the validation rows, with and without the video."""
    from cuegate_assets.common.interruption import run_with_signal_handling

    sys.exit(
        run_with_signal_handling(
            lambda: _evaluate_model_and_print_scores(config, model_options, split, pilot=pilot, as_json=as_json)
        )
    )


def _evaluate_model_and_print_scores(
    config: Path | None, model_options: dict[str, Any], split: str, *, pilot: bool, as_json: bool
) -> int:
    """Evaluate the model of `model_options` on `split`, print its scores, and return the exit status."""
    from cuegate_assets.cli.printing import print_line, print_table
    from cuegate_assets.evaluation.runner import evaluate_model
    from cuegate_assets.models.backends.handshake import ModelSettingsRejectedError, override_model_settings

    model, graph = _parse_cli_model_settings(model_options), load_existing_build_graph(config, pilot=pilot)
    solver = graph.settings.get_model_settings("solver")
    # Only for the same server, since `extra_body` is specific to a server and may hold a credential.
    if (
        model_options["extra_body"] is None
        and solver
        and model.base_url
        and set(model.base_url) <= set(solver.base_url)
    ):
        model = model.model_copy(update={"extra_body": solver.extra_body})
    try:
        results = evaluate_model(graph, model, split)
    except ModelSettingsRejectedError as error:
        options = _format_model_settings_as_cli_flags(override_model_settings(model, error.overrides), error.overrides)
        raise UsageError(f"{error.problem} It works with `{options}`.") from None
    if as_json:
        click.echo(
            json.dumps({"model": model.model, "split": split, "scores": results}, default=dataclasses.asdict, indent=1)
        )
        return 0
    for dataset, scores_by_condition in results.items():
        metric_names = dict.fromkeys(name for scores in scores_by_condition.values() for name in scores)
        rows = ([name, *(scores.get(name, "-") for scores in scores_by_condition.values())] for name in metric_names)
        print_table([f"{dataset}, {split}", *scores_by_condition], rows)
    print_line("\nEach figure is a share, with its 95% interval. A hop is scored only where the total lies on a path.")
    return 0


def _parse_cli_model_settings(options: dict[str, Any]) -> "ModelSettings":
    """Return the model settings for the command-line `options`. Raise `UsageError` if one is invalid."""
    import yaml
    from pydantic import ValidationError

    from cuegate_assets.config.models import ModelSettings, SamplingSettings

    invalid_extra_body = UsageError("--extra-body: expected a YAML or JSON mapping, such as '{seed: null}'.")
    try:
        extra_body = yaml.safe_load(options["extra_body"] or "{}")
        return ModelSettings(**options | {"extra_body": extra_body}, sampling=SamplingSettings(temperature=0))
    except yaml.YAMLError:
        raise invalid_extra_body from None
    except ValidationError as error:
        detail = error.errors()[0]
        if detail["loc"][:1] == ("extra_body",):
            raise invalid_extra_body from None
        raise UsageError(f"--base-url: {detail['msg'].removeprefix('Value error, ')}.") from None


def _format_model_settings_as_cli_flags(model: "ModelSettings", setting_names: Iterable[str]) -> str:
    """Return the command-line options that set `setting_names` to their values in `model`."""
    from cuegate_assets.models.backends.handshake import format_single_line_yaml

    arguments = []
    for name in setting_names:
        value = getattr(model, name)
        arguments += [
            f"--{name.replace('_', '-')}",
            value if isinstance(value, str) else format_single_line_yaml(value),
        ]
    return shlex.join(arguments)
