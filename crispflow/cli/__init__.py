"""The command line. Commands import the library inside their bodies, so that ``--help`` stays quick."""

import atexit
import gc
import logging
import os
import sys
import warnings
from typing import Annotated

import typer

from crispflow.cli import (
    compare,
    demo,
    edges,
    epicflow,
    evaluate,
    export,
    flow,
    label,
    listing,
    propose,
    segment,
    slow_motion,
    track,
    train,
)
from crispflow.cli.messages import say
from crispflow.cli.options import join_range
from crispflow.version import __version__

app = typer.Typer(
    help="Learned edges put to work: optical flow, object proposals, segmentation, tracking and their benchmarks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(edges.edges)
app.command()(flow.flow)
app.command(context_settings=epicflow.CONTEXT)(epicflow.epicflow)
app.command()(slow_motion.slow_motion)
app.command()(propose.propose)
app.command()(segment.segment)
app.command()(label.label)
app.command()(track.track)
app.command()(compare.compare)
app.command()(train.train)
app.command()(export.export)
app.command("list")(listing.list_models)
app.add_typer(evaluate.app, name="eval")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"crispflow {__version__}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input, or a file that cannot be written, gives one line on stderr and exit 2."""
    if arguments is None:
        # The process is ours. Collecting among torch's and numba's objects, as they load and at exit, takes seconds.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    # OpenCV and tifffile would print their own account of a bad file beside ours.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    # Typer expands wildcards on Windows only when it takes the arguments from the process itself.
    words = sys.argv[1:] if arguments is None else arguments
    joined = join_range(words)
    try:
        with warnings.catch_warnings():
            # Pillow warns of large pictures below our own limit.
            warnings.filterwarnings("ignore", "Image size .* exceeds limit")
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            app(joined if joined != words else arguments, prog_name="crispflow")
    except MemoryError as error:
        say("error", f"out of memory: {error}")
        sys.exit(2)
    except (ValueError, OSError) as error:
        from crispflow.types import InputError

        if not isinstance(error, InputError | OSError):
            raise
        say("error", error)
        sys.exit(2)
