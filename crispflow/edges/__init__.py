"""Edge detectors: the registry, the classical ones and the wrapper round learned networks."""

# For its guard, which keeps torch usable in a forked process.
import crispflow.ops  # noqa: F401
