"""Compile with NVRTC or hipRTC. This runs as a child process, as hipRTC crashes on some input.

It reads a request as JSON, prints the compiler's log, and ends with status 1 on an error.
"""

import ctypes
import json
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p


def main(library, api, code, options, names):
    compiler, program = ctypes.CDLL(library), c_void_p()

    def call(name, *args):
        return getattr(compiler, api + name)(*args)

    def must(name, *args):
        if status := call(name, *args):
            sys.exit(f"{api}{name} gave {status}")

    must("CreateProgram", byref(program), code.encode(), b"program.cu", 0, None, None)
    for name in names:
        must("AddNameExpression", program, name.encode())
    arguments = (c_char_p * len(options))(*(option.encode() for option in options))
    status = call("CompileProgram", program, len(options), arguments)
    size = c_size_t()
    must("GetProgramLogSize", program, byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    must("GetProgramLog", program, log)
    print(log.value.decode(errors="replace"))
    if status:
        sys.exit(f"{api}CompileProgram gave {status}")

    product = "CUBIN" if api == "nvrtc" else "Code"
    must(f"Get{product}Size", program, byref(size))
    binary = ctypes.create_string_buffer(size.value)
    must(f"Get{product}", program, binary)
    for name in names:
        symbol = c_char_p()
        must("GetLoweredName", program, name.encode(), byref(symbol))
        if symbol.value not in binary.raw:
            sys.exit(f"{name} is not in the binary")


if __name__ == "__main__":
    main(**json.load(sys.stdin))
