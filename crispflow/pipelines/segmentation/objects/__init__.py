"""The job of finding every object of a scene."""
