name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: pypa/cibuildwheel@v3.3.0
        with:
          output-dir: dist
      - name: Try the light install, away from the sources
        run: |
          pip install --constraint constraints.txt uv
          uv pip compile --quiet --group gate --constraint constraints.txt --universal \
            --no-header --no-annotate --output-file dist/gate.txt
          python -m venv "$RUNNER_TEMP/light"
          "$RUNNER_TEMP/light/bin/pip" install --no-deps --requirement dist/gate.txt dist/*.whl
          cd tests/released/0.1.0
          "$RUNNER_TEMP/light/bin/leaklab" check firmware.toml:refresh --model transition \
            --baseline baseline.toml --report "$RUNNER_TEMP/report.html"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" dist/*/*.whl dist/ubuntu-24.04/gate.txt
        env:
          GH_TOKEN: ${{ github.token }}
