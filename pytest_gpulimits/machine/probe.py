"""The subprocess that inventory.py starts. It prints one vendor's devices as a line of JSON.

Most machines lack at least one vendor's library, so little is imported until that has loaded.
"""

import ctypes

from ..hardware.native.loading import load_first


def main(vendor: str, runtime_path: str, system_libraries: list[str]) -> None:
    """Ask the copy of HIP at `runtime_path`, or if that is "" the first system library to load."""
    try:
        library = ctypes.CDLL(runtime_path) if runtime_path else load_first(system_libraries)
        answer = _devices_as_json(vendor, library) if library else "[]"
    except OSError as error:
        raise SystemExit(str(error)) from None
    print("\n" + answer, flush=True)


def _devices_as_json(vendor: str, library: ctypes.CDLL) -> str:
    import json
    from dataclasses import asdict

    from ..hardware.specs.vendors import AMD

    if vendor == AMD.name:  # Importing the other vendor's module would only cost time.
        from ..hardware.native import hip

        devices = hip.list_devices(library)
    else:
        from ..hardware.native import cuda

        devices = cuda.list_devices(library)
    return json.dumps([asdict(device) for device in devices])
