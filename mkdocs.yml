site_name: Playhead
site_description: Record an LLM agent's run and replay it offline.
site_dir: build/site
theme:
  name: readthedocs
  # The highlighter would be fetched from a CDN, and the manual is also read offline.
  highlightjs: false

# `mkdocs build --strict` fails on each of these warnings.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - concepts.md
  - Guides:
      - guides/record-and-replay.md
      - guides/tools.md
      - guides/cut-points.md
      - guides/pytest.md
      - guides/sharing.md
      - guides/evals.md
      - guides/web-services.md
      - guides/staging.md
  - Integrations:
      - integrations/clients.md
      - integrations/frameworks.md
      - integrations/mcp.md
      - integrations/typescript.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/matching.md
      - reference/isolation.md
      - reference/secrets.md
      - reference/sdk.md
      - reference/formats.md
      - reference/store.md
      - reference/limits.md
  - Internals:
      - internals/architecture.md
      - internals/performance.md
      - internals/methods.md
      - internals/protocol.md
