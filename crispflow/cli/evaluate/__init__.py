"""``crispflow eval``: one command a task, each taking two files or two folders."""

import typer

from crispflow.cli.evaluate import edges, others

app = typer.Typer(help="Score any tool's output against the truth.", no_args_is_help=True)
for command in (
    edges.boundaries,
    edges.semantic,
    others.flow,
    others.proposals,
    others.regions,
    others.masks,
):
    app.command()(command)
