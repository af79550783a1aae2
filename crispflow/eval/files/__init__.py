"""Files and folders as the scorers' arguments: each module pairs one kind with its ground truth, and reads lazily."""
