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
    - name: Install leaklab
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv --clear "$RUNNER_TEMP/leaklab"
        "$RUNNER_TEMP/leaklab/bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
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
