"""Moving the outlines of a coarse segmentation onto the edges."""
