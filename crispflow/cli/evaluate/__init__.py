"""``crispflow eval``: one command a task, each taking two files or two folders."""

import typer

from crispflow.cli.evaluate import boundaries, flow, masks, proposals, regions, semantic, tracking

app = typer.Typer(help="Score any tool's output against the truth.", no_args_is_help=True)
app.command()(boundaries.boundaries)
app.command()(semantic.semantic)
app.command()(flow.flow)
app.command()(proposals.proposals)
app.command()(regions.regions)
app.command()(masks.masks)
app.command()(tracking.tracking)
