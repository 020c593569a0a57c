site_name: qperceptron
strict: true
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: { warnings: false }
            filters: ["!^_"]
            inherited_members: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - conventions.md
  - Tasks: [data.md, training.md, model.md, rydberg.md, hardware.md, gpu.md, clusters.md, protocols.md, analysis.md]
  - engines.md
  - Reference: [api.md, limits.md, model-file.md, performance.md, papers.md, departures.md, internals.md]
