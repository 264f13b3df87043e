# Check Triton kernels on every pull request, with no GPU. See docs/triton.md.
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
      # These are the tests that call gpu_check.limits.
      - run: pytest tests/limits --gpu-dry-run -rs
