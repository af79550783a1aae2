from crispflow.runs.jobs import Job, beside, plan_jobs, require_folder  # noqa: F401
