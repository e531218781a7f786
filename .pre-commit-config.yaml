# .ci/run runs these too. They use the tools in .venv: see docs/contributing.md.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check .
        language: system
        pass_filenames: false
      - id: format
        name: format
        entry: .venv/bin/ruff format --check .
        language: system
        pass_filenames: false
      - id: scripts
        name: scripts
        entry: npx --yes @biomejs/biome@2.6 check --error-on-warnings --config-path .ci tunekit/dashboard/static
        language: system
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy --num-workers auto
        language: system
        pass_filenames: false
      - id: layers
        name: layers
        entry: .venv/bin/lint-imports --no-cache
        language: system
        pass_filenames: false
      - id: docs
        name: docs
        entry: .venv/bin/sphinx-build -q -W docs docs/_build
        language: system
        pass_filenames: false
