"""The built-in tasks, one a file, and how names and users' own objects become the tasks of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from crispflow.comparison.plugins import import_object
from crispflow.comparison.task import Metric, Task
from crispflow.comparison.tasks.boundaries import Boundaries
from crispflow.comparison.tasks.crispness import Crispness
from crispflow.comparison.tasks.diagnosis import Diagnosis
from crispflow.comparison.tasks.flow import Flow
from crispflow.comparison.tasks.proposals import Proposals
from crispflow.comparison.tasks.refinement import Refinement
from crispflow.comparison.tasks.regions import Regions
from crispflow.comparison.tasks.semantic import Semantic
from crispflow.comparison.tasks.tracking import Tracking
from crispflow.comparison.tasks.video_flow import VideoFlow
from crispflow.types import InputError, choose

# In the order of the report. Each is a frozen dataclass whose fields all have defaults.
TASKS: dict[str, Any] = {
    "boundaries": Boundaries,
    "crispness": Crispness,
    "diagnosis": Diagnosis,
    "regions": Regions,
    "flow": Flow,
    "video-flow": VideoFlow,
    "proposals": Proposals,
    "refinement": Refinement,
    "semantic": Semantic,
    "tracking": Tracking,
}

TaskSpec = str | Task | type[Task]


def open_tasks(specs: TaskSpec | Sequence[TaskSpec] | None, options: Mapping[str, Any]) -> list[Task]:
    """The built-in tasks that are named, or by default all, and then the user's own.

    A built-in task gets those of the ``options`` that it has a field for.
    """
    specs = [specs] if isinstance(specs, str | Task | type) else list(specs or TASKS)
    names = [spec for spec in specs if isinstance(spec, str) and ":" not in spec]
    for name in names:
        choose(TASKS, name, "task")
    tasks = [_with_options(built_in, options) for name, built_in in TASKS.items() if name in names]
    tasks += [_users_task(spec) for spec in specs if spec not in names]
    names = [task.name for task in tasks]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two tasks are named {name!r}")
    return tasks


def _with_options(built_in: Any, options: Mapping[str, Any]) -> Task:
    return built_in(**{each.name: options[each.name] for each in fields(built_in) if each.name in options})


def _users_task(spec: Any) -> Task:
    task = import_object(spec, "task") if isinstance(spec, str) else spec
    if isinstance(task, type) and issubclass(task, Task):
        task = task()
    if not isinstance(task, Task):
        raise InputError(f"expected a task's name, module:object or a crispflow.comparison.Task, got {spec!r}")
    name, metrics = getattr(task, "name", None), getattr(task, "metrics", None)
    if not (name and isinstance(name, str)):
        raise InputError(f"the task {type(task).__name__} has no name")
    if not (metrics and isinstance(metrics, Mapping) and all(isinstance(each, Metric) for each in metrics.values())):
        raise InputError(f"expected the task {name!r} to have metrics, such as {{'iou': Metric('IoU')}}")
    if isinstance(task.needs, str):
        raise InputError(f"expected the needs of the task {name!r} as a tuple, such as ({task.needs!r},)")
    return task
