"""A stand-in for compute-sanitizer. It runs the program, whose stand-in kernels write the log."""

import os
import subprocess
import sys
from pathlib import Path

arguments = sys.argv[1:]
count = next(n for n, each in enumerate(arguments) if not each.startswith("--"))
options = [each.removeprefix("--").split("=", 1) for each in arguments[:count]]
tool, log = dict(options)["tool"], Path(dict(options)["log-file"])
kernels = [value.removeprefix("kne=") for name, value in options if name == "kernel-name"]
with Path(os.environ["SANITIZER_CALLS"]).open("a", encoding="utf-8") as calls:
    print(tool, *kernels, file=calls)
log.write_text("========= COMPUTE-SANITIZER\n", encoding="utf-8")
if "SANITIZER_REFUSES" in os.environ:
    log.write_text("========= Error: Device not supported. Please refer to...\n", encoding="utf-8")
    sys.exit(255)
environment = {**os.environ, "SANITIZER_TOOL": tool, "SANITIZER_LOG": str(log)}
sys.exit(subprocess.call(arguments[count:], env=environment))
