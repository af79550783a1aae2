"""Pipelines: frozen dataclasses of stages, each stage a plain callable."""
