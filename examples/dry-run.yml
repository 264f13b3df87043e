# Check Triton kernels on every pull request, with no GPU. See docs/libraries.md.
name: dry run

on: pull_request

permissions:
  contents: read

jobs:
  dry-run:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Also install pytest-gpulimits, if your project's own requirements do not.
      # torch's CPU build will do, and is a much smaller download.
      - run: pip install torch triton -e .
      # This adds to the committed gpu_checks/, so a new op is checked in its own pull request.
      - run: pytest tests -n auto --gpu-dry-run --gpu-write-checks=my_library
      # The findings that the committed gpulimits.toml accepts do not fail this step.
      - run: pytest gpu_checks -n auto --gpu-dry-run -rs
