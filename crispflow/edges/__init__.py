"""Edge detectors: the registry, the classical ones and the wrapper round learned networks."""
