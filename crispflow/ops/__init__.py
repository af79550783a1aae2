"""Small array operations that detectors, pipelines and metrics share."""
