"""``crispflow edges`` and ``crispflow list``."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from crispflow.cli.options import Detector, Device, Images, Output, Precision, numbers


def edges(
    images: Images,
    output: Output,
    detector: Detector = "ced",
    nms: Annotated[bool, typer.Option("--nms", help="Thin the map as the benchmarks do.")] = False,
    scales: Annotated[str, typer.Option(help="Average a learned detector over sizes, such as 0.5,1,2.")] = "1",
    mirror: Annotated[bool, typer.Option("--mirror", help="And over the mirrored image.")] = False,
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
    from crispflow.ops import suppression
    from crispflow.pipelines.runner import StageRunner

    jobs = plan_jobs(images, output, f".{file_format}")
    require_suffix(jobs[0].output, WRITABLE_EDGE_SUFFIXES, "an edge file")
    views: dict[str, Any] = {"scales": numbers(scales, "--scales"), "mirror": mirror}
    supply = EdgeSupply(detector, [job.name for job in jobs], device, precision, **views)
    protect_inputs([*(job.image for job in jobs), *supply.files.values()], [job.output for job in jobs])

    def work(job: Job, image: Any) -> Callable[[], None]:
        found = StageRunner().edges(supply.detector, image, supply.stored(job.name, image))
        record = {"detector": supply.identity, "nms": nms}
        return lambda: write_edges(job.output, suppression.nms(found) if nms else found, record=record)

    run_jobs("edges", jobs, work)


def list_detectors() -> None:
    """List the detectors, with their licences."""
    from crispflow.edges.registry import DETECTORS, MODEL_READERS

    for name, entry in (DETECTORS | MODEL_READERS).items():
        print(f"{name:12}{entry.summary:52}{entry.licence}")
