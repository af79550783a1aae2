"""What every training task shares: recipes as files, the loop, checkpoints and processes."""
