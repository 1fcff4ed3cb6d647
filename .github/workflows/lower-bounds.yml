name: Lower bounds

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      OMP_WAIT_POLICY: passive
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install the oldest versions that pyproject.toml allows
        run: |
          pip install uv
          uv venv --seed
          uv pip install --resolution lowest-direct --torch-backend cpu \
            --requirements pyproject.toml --extra tune --extra cluster --extra lightgbm
          uv pip install --no-deps --editable .
          uv pip install hypothesis pytest pytest-xdist 'setuptools>=77'
      - run: .venv/bin/pytest -q -n 2 --dist loadfile
