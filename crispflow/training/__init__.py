"""Training from TOML recipes: augmentation, losses, checkpoints and the loop."""
