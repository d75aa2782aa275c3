site_name: cilo_torch
site_description: Train cost models for the decisions that they lead to, in PyTorch
strict: true
use_directory_urls: false # So that the built site also opens from a folder.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

extra_css: [wide.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_", "!^extra_repr$", "!_extra_state$"]
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

nav:
  - Start here: index.md
  - Jobs:
      - first-decisions.md
      - prices.md
      - demand.md
      - routes.md
      - logs.md
      - carry.md
      - online.md
  - Your data:
      - tables.md
      - time-series.md
      - backtest.md
  - Your problem:
      - oracles.md
      - own-problem.md
      - given.md
      - hard-problems.md
  - Training:
      - choosing.md
      - training.md
      - cli.md
      - losses.md
      - scaling.md
  - Going further:
      - serving.md
      - extending.md
      - pyepo.md
      - method.md
      - benchmarks.md
      - glossary.md
  - Python API:
      - reference/overview.md
      - reference/oracles.md
      - reference/data.md
      - reference/predictors.md
      - reference/losses.md
      - reference/layers.md
      - reference/metrics.md
      - reference/training.md
      - reference/inference.md
      - reference/logs.md
      - reference/online.md
  - Development:
      - contributing.md
      - architecture.md
