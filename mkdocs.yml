site_name: fracjax
site_description: Fractional-order (Caputo) systems in JAX
use_directory_urls: false  # So that the built pages also open from disk.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

nav:
  - index.md
  - Coming from another library: migrating.md
  - Equations:
      - systems.md
      - equations.md
      - gallery.md
      - calculus.md
  - Solving:
      - solvers.md
      - solving.md
      - performance.md
  - Sweeps and chaos:
      - sweeps.md
      - scale.md
      - dynamics.md
      - stability.md
  - Learning from data:
      - fitting.md
      - neural.md
      - observer.md
  - Three papers:
      - Hopfield network: paper-hopfield.md
      - Chua's circuit: paper-chua.md
      - Cancer observer: paper-cancer.md
  - extending.md
  - API:
      - api/fracjax.md
      - api/measures.md
      - api/systems.md
      - api/nn.md
  - Contributing: internals.md

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # An Equinox module's arguments are its fields, which Griffe does not know.
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
              returns_multiple_items: false
              returns_named_value: false
            filters:
              - "!^_"
              # The subpackages have their own pages, and the rest serve the solvers.
              - "!^(measures|nn|systems)$"
              - "!^(fields|is_valid|landing|levels|span|stretching|value_checks|working_states)$"
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
