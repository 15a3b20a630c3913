site_name: Samewise
theme:
  name: mkdocs
  highlightjs: false  # It would load from a network.
markdown_extensions:
  - tables
  - fenced_code
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start: index.md
  - tutorial.md
  - Guides:
      - guides/album.md
      - guides/catalogue.md
      - guides/application.md
      - guides/likelihood-ratio.md
      - guides/papers.md
  - Your data:
      - data/tables.md
      - data/photos.md
      - data/formats.md
      - data/data-check.md
      - data/unusable.md
  - Trust:
      - trust/error-rates.md
      - trust/report.md
      - trust/results.md
      - trust/responsible-use.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/http.md
      - reference/conventions.md
      - reference/galleries.md
      - reference/grouping.md
      - reference/server.md
      - reference/deploying.md
      - reference/scale.md
      - reference/model-file.md
      - reference/gallery-file.md
      - reference/metric-learn.md
      - reference/glossary.md
  - Background:
      - background/auto.md
      - background/methods.md
      - background/classic-learners.md
      - background/papers.md
      - background/thresholds.md
      - background/search.md
      - background/grouping.md
      - background/likelihood-ratios.md
      - background/unusable.md
      - background/photo-features.md
      - background/index-vectors.md
      - background/speed.md
      - contributing.md
