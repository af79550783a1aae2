"""Edge detectors: the registry, the classical ones and the wrapper around learned networks."""

# Importing ops installs the hook that keeps torch usable in a forked process.
import crispflow.ops  # noqa: F401
