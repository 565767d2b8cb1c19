name: leaklab
description: Fail when a commit adds a simulated power or timing leak to Cortex-M firmware.

inputs:
  targets:
    description: Manifests or bundled targets, one on each line.
    required: true
  baseline:
    description: The file of reviewed findings. Without it, every finding fails.
    default: ""
  arguments:
    description: More flags for `leaklab check`, separated by spaces.
    default: ""
  annotations:
    description: Marks new leaks on their lines. Set it to false if you upload the SARIF file.
    default: "true"
  packages:
    description: >-
      Python packages to add to the light install, separated by spaces. The default is the compiler,
      which a manifest that names an ELF does not need.
    default: ziglang
  folder:
    description: Where leaklab.sarif, leaklab.xml and leaklab.html are written.
    default: leaklab-out

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v7
      id: python
      with:
        python-version: "3.11"
        update-environment: false
    - name: Name this version of leaklab
      id: version
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGES: ${{ inputs.packages }}
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$({
          echo "$PYTHON $PACKAGES $RUNNER_TEMP ${ImageOS:-}"
          find ./*.toml constraints.txt emulation leakage_models leaklab targets workflows -type f \
            -print0 | sort -z | xargs -0 sha256sum
        } | sha256sum)
        echo "key=leaklab-$RUNNER_ARCH-${digest%% *}" >>"$GITHUB_OUTPUT"
    - uses: actions/cache/restore@v4
      id: cache
      with:
        path: ${{ runner.temp }}/leaklab
        key: ${{ steps.version.outputs.key }}
    - name: Install leaklab
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGES: ${{ inputs.packages }}
      run: |
        "$PYTHON" -m venv --clear "$RUNNER_TEMP/leaklab"
        pip=("$RUNNER_TEMP/leaklab/bin/python" -m pip install --quiet)
        read -r -a packages <<<"${PACKAGES//$'\n'/ }"
        "${pip[@]}" "pip>=25.1"
        "${pip[@]}" --constraint "$GITHUB_ACTION_PATH/constraints.txt" \
          --group "$GITHUB_ACTION_PATH/pyproject.toml:gate" "${packages[@]}"
        "${pip[@]}" --no-deps "$GITHUB_ACTION_PATH"
    # Now, since a job whose gate fails would save nothing at its end.
    - uses: actions/cache/save@v4
      if: steps.cache.outputs.cache-hit != 'true'
      with:
        path: ${{ runner.temp }}/leaklab
        key: ${{ steps.version.outputs.key }}
    - name: Check for leaks
      id: check
      shell: bash
      # Inputs travel in the environment, so that no file's name is read as a command.
      env:
        LEAKLAB: ${{ runner.temp }}/leaklab/bin/leaklab
        TARGETS: ${{ inputs.targets }}
        BASELINE: ${{ inputs.baseline }}
        ARGUMENTS: ${{ inputs.arguments }}
        ANNOTATIONS: ${{ inputs.annotations }}
        FOLDER: ${{ inputs.folder }}
      run: |
        targets=()
        while read -r line; do [ -z "$line" ] || targets+=("$line"); done <<<"$TARGETS"
        read -r -a flags <<<"${ARGUMENTS//$'\n'/ }"
        [ -z "$BASELINE" ] || flags+=(--baseline "$BASELINE")
        status=0
        # The output quotes the firmware's symbols and source, which the runner must not obey.
        pause="leaklab-$RANDOM$RANDOM$RANDOM"
        echo "::stop-commands::$pause"
        "$LEAKLAB" check --sarif "$FOLDER/leaklab.sarif" --junit "$FOLDER/leaklab.xml" \
          --report "$FOLDER/leaklab.html" --markdown "$FOLDER/leaklab.md" \
          --annotations "$FOLDER/annotations.txt" "${flags[@]}" -- "${targets[@]}" || status=$?
        echo "::$pause::"
        if [ "$status" -le 1 ]; then
          cat "$FOLDER/leaklab.md" >>"$GITHUB_STEP_SUMMARY"
          [ "$ANNOTATIONS" = false ] || cat "$FOLDER/annotations.txt"
        fi
        exit "$status"
