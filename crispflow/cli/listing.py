"""``crispflow list``."""


def list_detectors() -> None:
    """List the detectors, with their licences."""
    from crispflow.edges.registry import DETECTORS, MODEL_READERS

    for name, entry in (DETECTORS | MODEL_READERS).items():
        print(f"{name:12}{entry.summary:52}{entry.licence}")
