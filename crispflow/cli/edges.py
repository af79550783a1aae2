"""``crispflow edges`` and ``crispflow list``."""

from typing import Annotated

import typer

from crispflow.cli.options import Detector, Device, Images, Output, Precision


def edges(
    images: Images,
    output: Output,
    detector: Detector = "ced",
    nms: Annotated[bool, typer.Option("--nms", help="Thin the map as the benchmarks do.")] = False,
    file_format: Annotated[
        str, typer.Option("--format", help="In an output folder: png, npy, or f32 for EpicFlow.")
    ] = "png",
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Find edges in images. Maps are bright on dark, at the size of their image."""
    from crispflow.cli.batches import Job, plan_jobs, run_jobs
    from crispflow.cli.inputs import EdgeSupply, protect_inputs
    from crispflow.io.edge_maps import WRITABLE_EDGE_SUFFIXES, write_edges
    from crispflow.io.files import require_suffix
    from crispflow.io.images import read_image
    from crispflow.ops import suppression
    from crispflow.pipelines.runner import StageRunner

    jobs = plan_jobs(images, output, f".{file_format}")
    require_suffix(jobs[0].output, WRITABLE_EDGE_SUFFIXES, "an edge file")
    supply = EdgeSupply(detector, [job.name for job in jobs], device, precision)
    protect_inputs([*(job.image for job in jobs), *supply.files.values()], [job.output for job in jobs])

    def work(job: Job) -> None:
        image = read_image(job.image)
        found = StageRunner().edges(supply.detector, image, supply.stored(job.name, image))
        record = {"detector": supply.identity, "nms": nms}
        write_edges(job.output, suppression.nms(found) if nms else found, record=record)

    run_jobs("edges", jobs, work)


def list_detectors() -> None:
    """List the detectors, with their licences."""
    from crispflow.edges.registry import DETECTORS

    for name, entry in DETECTORS.items():
        print(f"{name:8}{entry.summary:42}{entry.licence}")
