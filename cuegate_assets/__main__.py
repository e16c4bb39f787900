"""`python -m cuegate_assets`."""

from cuegate_assets.cli import main

main(prog_name="cuegate")
