"""The table of names, versions and limits in which CUDA and HIP differ."""

from collections.abc import Callable
from dataclasses import dataclass

from .records import Limits

# HIP computes grid * block in 32 bits for each dimension. FBGEMM applies the same limit to the
# total number of threads. A launch within the limit on the total satisfies both.
ROCM_MAX_THREADS = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Vendor:
    """All that is specific to one GPU vendor.

    - `name`, `aliases`: the names that markers and rules may use for it.
    - `api`: "CUDA" or "HIP". In lower case, it is the prefix of the runtime's functions and the
      attribute of `torch.version`.
    - `limits`: the launch limits of its devices.
    - `decode_version`: turns the API's integer version into text.
    - `runtime_names`: the file names to load the runtime by, newest first.
    - `runtime_pattern`: a regular expression for the file name of any copy of the runtime,
      including those that wheels rename.
    - `root_variables`, `default_root`: the environment variables that locate the toolkit, and its
      default directory.
    - `wheel_directories`: where wheels put the runtime, relative to site-packages.
    - `runtime_is_driver`: whether the runtime itself finds the devices, so that two copies of it
      may see different ones. If not, a separate driver does, and must be as new as the runtime.
    - `mask_variables`: the variables that choose the visible devices. The first one set wins.
    - `aborts_before`: in major versions below this one, a fault always aborts the process. From
      then on it does so only if asked to. 0 if it never does.
    - `maps_aliases`: the range of versions that can map one allocation at many addresses.
    - `compiler_options`: the options that kernels are compiled with.
    - `compiler_programs`: the programs that CuPy needs in order to compile.
    """

    name: str
    aliases: tuple[str, ...]
    api: str
    limits: Limits
    decode_version: Callable[[int], str]
    runtime_names: tuple[str, ...]
    runtime_pattern: str
    root_variables: tuple[str, ...]
    default_root: str
    wheel_directories: tuple[str, ...]
    runtime_is_driver: bool
    mask_variables: tuple[str, ...]
    aborts_before: int
    maps_aliases: str
    compiler_options: tuple[str, ...]
    compiler_programs: tuple[str, ...]


NVIDIA = Vendor(
    name="nvidia",
    aliases=("cuda",),
    api="CUDA",
    limits=Limits(block=(1024, 1024, 64)),
    decode_version=lambda code: f"{code // 1000}.{code % 1000 // 10}",
    runtime_names=(
        *("libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0", "libcudart.so"),
        *("cudart64_13.dll", "cudart64_12.dll", "cudart64_110.dll"),
    ),
    runtime_pattern=r"libcudart(-\w+)?\.so[.\d]*|cudart64_\d+\.dll",
    root_variables=("CUDA_PATH", "CUDA_HOME"),
    default_root="/usr/local/cuda",
    wheel_directories=(
        *("nvidia/cu13/lib", "nvidia/cuda_runtime/lib", "torch/lib"),
        *("nvidia/cu13/bin/x86_64", "nvidia/cuda_runtime/bin"),
    ),
    runtime_is_driver=False,
    mask_variables=("CUDA_VISIBLE_DEVICES",),
    aborts_before=0,
    maps_aliases=">=10.2",
    # Line information costs no speed, and lets compute-sanitizer name a line.
    compiler_options=("--std=c++17", "--generate-line-info"),
    compiler_programs=(),
)

AMD = Vendor(
    name="amd",
    aliases=("rocm",),
    api="HIP",
    limits=Limits(total_threads=ROCM_MAX_THREADS),
    decode_version=lambda code: f"{code // 10**7}.{code // 10**5 % 100}.{code % 10**5}",
    runtime_names=(
        *("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"),
        *("amdhip64_7.dll", "amdhip64_6.dll"),
    ),
    runtime_pattern=r"libamdhip64(-\w+)?\.so[-.\w]*|amdhip64(_\d+)?\.dll",
    root_variables=("ROCM_PATH", "ROCM_HOME", "HIP_PATH"),
    default_root="/opt/rocm",
    wheel_directories=("_rocm_sdk_core/lib", "_rocm_sdk_core/bin", "torch/lib"),
    runtime_is_driver=True,
    mask_variables=("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    aborts_before=7,
    maps_aliases=">=6.2",
    # HIP 6.3 declares the _sync wave intrinsics only on request.
    compiler_options=("--std=c++17", "-DHIP_ENABLE_WARP_SYNC_BUILTINS"),
    compiler_programs=("hipcc",),
)

VENDORS = {vendor.name: vendor for vendor in (NVIDIA, AMD)}
