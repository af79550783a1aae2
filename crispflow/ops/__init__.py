"""Small array operations that detectors, pipelines and metrics share."""

from crispflow.ops.forks import guard_forks

guard_forks()
