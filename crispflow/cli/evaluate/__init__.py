"""``crispflow eval``: one command a task, each taking two files or two folders."""

import typer

from crispflow.cli.evaluate import boundaries, flow, masks, proposals, regions, semantic

app = typer.Typer(help="Score any tool's output against the truth.", no_args_is_help=True)
for command in (boundaries.boundaries, semantic.semantic, flow.flow, proposals.proposals, regions.regions, masks.masks):
    app.command()(command)
