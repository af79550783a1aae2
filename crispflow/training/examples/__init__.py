"""Training examples made from images and their labels."""
