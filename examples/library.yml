# Each night, check every op of a library on a GPU. See docs/libraries.md.
name: library
on:
  schedule: [{ cron: "0 3 * * *" }]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: [self-hosted, h200]
    steps:
      - uses: actions/checkout@v7
      # Also install pytest-gpulimits, if your project's own requirements do not.
      - run: pip install -e .
      # This adds to the committed gpu_checks/, so a new op is checked from its first night.
      - run: pytest tests -n 8 --gpu-require --gpu-timeout=120 --gpu-write-checks=my_library
      # The findings that the committed gpulimits.toml accepts do not fail this step.
      - run: pytest gpu_checks -n 8 --gpu-require --gpu-timeout=600 --gpu-report=run.json
      # To accept new ones: gpulimits rules run.json --accept --update gpulimits.toml
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: checks
          path: |
            gpu_checks
            run.json
