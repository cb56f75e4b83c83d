site_name: hqnn-forge
strict: true
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: readthedocs

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            show_root_heading: true
            show_source: false

nav:
  - Getting started: index.md
  - Using it:
      - install.md
      - own-model.md
      - accelerate.md
      - reports.md
      - ablation.md
      - evidence.md
      - command-line.md
      - plots.md
      - large-data.md
  - Diagnostics:
      - circuit.md
      - trainability.md
      - wide-circuits.md
      - expressibility.md
      - separation.md
  - Kernels:
      - state-kernels.md
      - path-kernels.md
      - judging-kernels.md
      - xor-study.md
  - Models:
      - models.md
      - noise.md
      - rydberg.md
  - Reference:
      - limits.md
      - formats.md
      - performance.md
      - cpp.md
      - architecture.md
  - API:
      - api/reports.md
      - api/diagnostics.md
      - api/kernels.md
      - api/models.md
      - api/rydberg.md
      - api/studies.md
      - api/plots.md
