"""Which edge detector is best for a job, and whether the difference is real."""
