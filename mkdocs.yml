site_name: phaseless
use_directory_urls: false  # so that the built pages also open from a disk
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network
extra_css: [manual.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_root_full_path: false
            filters: ["!^_"]
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_options: {warnings: false}
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to-matrix.md
      - transmission-matrices.md
      - how-to-frames.md
      - how-to-scan.md
      - extending.md
      - adding-a-method.md
      - migrating.md
  - Topics:
      - solving.md
      - noise.md
      - verdict.md
      - operators.md
      - instruments.md
      - ptychography.md
      - fourier-ptychography.md
      - holography.md
      - wavefronts.md
      - audio.md
      - bragg.md
      - priors.md
      - rank.md
      - estimators.md
      - scale.md
      - methods.md
  - Reference:
      - command-line.md
      - files.md
      - experiment-files.md
      - api.md
      - limits.md
      - benchmarks.md
      - architecture.md
