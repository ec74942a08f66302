site_name: dgbench
strict: true
use_directory_urls: false    # so that the built site also opens from the disk
hooks: [scripts/site_hook.py]
watch: [README.md, CONTRIBUTING.md, results]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, heading_level: 3, members_order: source}

validation:
  anchors: warn
  unrecognized_links: warn

nav:
  - dgbench: README.md
  - I have images:
      - Start here: docs/tutorial.md
      - Fit a model: docs/fit.md
      - Use my own images: docs/own-images.md
      - Several labels for an image: docs/multilabel.md
      - Predict a number: docs/regression.md
      - Predict a mask: docs/segmentation.md
      - Start from a foundation model: docs/foundation-models.md
      - Make a small, robust network: docs/robust.md
      - Adapt at test time: docs/adaptation.md
      - Ship a model: docs/trained-models.md
  - I have a method:
      - Start here: docs/paper.md
      - The ideas: docs/ideas.md
      - Write a method: docs/extending.md
      - Check a published number: docs/reproducing.md
      - Move from DomainBed: docs/domainbed.md
      - Run on a cluster: docs/sweeps.md
      - Watch runs: docs/tracking.md
      - Look inside a run: docs/analysis.md
      - Work from Python: docs/api.md
      - Use a style layer alone: docs/style-layers.md
  - Reference:
      - docs/commands.md
      - docs/keys.md
      - docs/python.md
      - docs/configuration.md
      - docs/datasets.md
      - docs/images.md
      - docs/methods.md
      - docs/reid.md
      - docs/runs.md
      - docs/tables.md
      - docs/performance.md
      - docs/formats.md
      - docs/glossary.md
  - Results:
      - Accuracy: results/README.md
      - At small budgets: results/small-budgets.md
      - What has been reproduced: results/tables/state.md
      - Speed: results/speed/README.md
      - The papers' values: results/published/README.md
  - Changelog: CHANGELOG.md
  - Contributing: CONTRIBUTING.md
