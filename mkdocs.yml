site_name: crispflow
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            docstring_options: { warn_missing_types: false }
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Jobs: [edges.md, classes.md, flow.md, proposals.md, segmentation.md, objects.md, labelling.md, tracking.md, annotations.md, runs.md, scoring.md, compare.md, training.md, pytorch.md]
  - Reference: [conventions.md, labels.md, formats.md, benchmarks.md, migrating.md, architecture.md, api.md, credits.md]
