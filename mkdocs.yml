site_name: tf_plugin
site_dir: build/site
strict: true
use_directory_urls: false # So that the pages also open from a folder.
exclude_docs: |
  *.py
  __pycache__
hooks: [docs/generated_pages.py]

theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: source/*

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            docstring_options: { returns_multiple_items: false, warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_", "!^(get_config|from_config)$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Installing: install.md
  - Faster training: accelerate.md
  - The demo: demo.md
  - GPUs: gpu.md
  - Deploying: deploying.md
  - Optimizers:
      - fused-optimizers.md
      - write-an-optimizer.md
  - Uncertainty:
      - bayes.md
      - posterior.md
      - optimizers.md
  - Images:
      - image.md
      - augmentation.md
      - filters.md
  - Trees:
      - trees.md
      - tree-files.md
  - Addons:
      - migration.md
      - crf.md
  - Fusion:
      - elementwise.md
      - wrappers.md
      - backends.md
  - Extending:
      - gradients.md
      - extending.md
  - More:
      - benchmarks.md
      - CHANGELOG.md
      - CONTRIBUTING.md
      - architecture.md
  - Reference:
      - reference/tf_plugin.md
      - reference/nn.md
      - reference/optimizers.md
      - reference/bayes.md
      - reference/image.md
      - reference/addons.md
      - reference/gradients.md
      - reference/trees.md
      - reference/elementwise.md
      - reference/extend.md
