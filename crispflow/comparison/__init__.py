"""Which edge detector is best for a job, and whether the difference is significant.

`crispflow.compare` runs a comparison. The names here are for writing tasks and data sets of your own.
"""

from crispflow.comparison.items import Dataset, Item
from crispflow.comparison.task import Metric, PipelineTask, Task

__all__ = ["Dataset", "Item", "Metric", "PipelineTask", "Task"]
