site_name: crispflow
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: write_api.py
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - walkthroughs.md
  - Jobs: [edges.md, classes.md, flow.md, proposals.md, segmentation.md, objects.md, labelling.md, tracking.md, annotations.md, runs.md, scoring.md, compare.md, training.md, pytorch.md]
  - Reference: [conventions.md, labels.md, formats.md, benchmarks.md, migrating.md, architecture.md, api.md, credits.md]
