"""The options. Each is a flag, an environment variable and an ini key, in order of precedence."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pytest

from ..exceptions import InputError, did_you_mean, nearest
from . import compat

if TYPE_CHECKING:
    from ..hardware.specs.records import DeviceInfo

_VARIABLE_PREFIX = "GPULIMITS_"


class Settings(NamedTuple):
    """The value of each option. `_OPTIONS` below describes them."""

    emulate: "DeviceInfo | None" = None
    memory: int | None = None
    require: bool = False
    launch_limits: str | None = None
    audit: str | None = None
    oom: str = "fail"
    wait: float = 60
    ledger: Path | None = None
    rules: Path | Literal[False] | None = None  # None means gpulimits.toml, and False no file.
    report: Path | None = None
    all_tests: bool = False
    strict: bool = False
    fence: bool = False
    spread: bool = False
    isolate: bool | None = None  # None means on only where a fault aborts the process.
    timeout: float = 0
    dry_run: bool = False
    write_checks: tuple[str, ...] = ()
    checks_dir: Path | None = None  # None means gpu_checks, where pytest was started.


# These import late, as most runs set no option and should not pay for the tables.
def _emulate(text: str) -> "DeviceInfo":
    from ..hardware.specs.profiles import profile

    return profile(text)


def _size(text: str) -> int:
    from ..hardware.specs.sizes import parse_size

    return parse_size(text)


def _switch(text: str) -> bool:
    on, off = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
    if text.lower() not in on + off:
        raise InputError(f"invalid value {text!r}; expected 'true' or 'false'")
    return text.lower() in on


def _launch_limits(text: str) -> str:
    if text.lower() != "rocm":
        raise InputError(f"invalid value {text!r}; expected 'rocm'")
    return "rocm"


def _oom(text: str) -> str:
    if text.lower() not in ("fail", "skip"):
        raise InputError(f"invalid value {text!r}; expected 'fail' or 'skip'")
    return text.lower()


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*s?", text)
    if match is None:
        raise InputError(f"{text!r} is not a number of seconds; write 0 or more, such as 60 or 0.5")
    return float(match[1])


def _packages(text: str) -> tuple[str, ...]:
    names = tuple(text.replace(",", " ").split())
    if not names or not all(part.isidentifier() for name in names for part in name.split(".")):
        raise InputError(f"{text!r} is not a package's import name; write one such as liger_kernel")
    return names


class _Option(NamedTuple):
    name: str
    metavar: str | None  # None for a switch.
    parse: Callable[[str], object]
    help: str

    @property
    def key(self) -> str:
        return f"gpu_{self.name}"

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")

    @property
    def variable(self) -> str:
        return _VARIABLE_PREFIX + self.name.upper()


_OPTIONS = (
    _Option(
        "emulate", "ARCH", _emulate, "Emulate this GPU (gfx942, sm_90), and run kernels on the CPU."
    ),
    _Option("memory", "SIZE", _size, "Treat the device as no larger than this, such as 16GiB."),
    _Option("require", None, _switch, "Make a missing GPU an error, not a skip or an emulation."),
    _Option(
        "launch_limits", "rocm", _launch_limits, "Apply ROCm's limits to gpu_device's launches."
    ),
    _Option("audit", "rocm", _launch_limits, "Apply ROCm's limits to every library's launches."),
    _Option("oom", "fail|skip", _oom, "Fail (default) or skip a test that runs out of memory."),
    _Option(
        "wait", "SECONDS", _seconds, "Total wait for other programs to free memory (default 60)."
    ),
    _Option("ledger", "DIR", Path, "Where the runs that share a machine keep their claims."),
    _Option(
        "rules", "FILE", Path, "Apply markers from this file (gpulimits.toml, if there is one)."
    ),
    _Option("report", "FILE", Path, "Write the run's record as JSON."),
    _Option("all_tests", None, _switch, "Treat every test as a GPU test."),
    _Option("strict", None, _switch, "Fail a test whose gpu_check leaves something not checked."),
    _Option(
        "fence", None, _switch, "Poison each test's allocations, and end them at unmapped pages."
    ),
    _Option("spread", None, _switch, "Give each xdist worker its own first device."),
    _Option(
        "isolate", None, _switch, "Run in a child process, so that a crash fails only one test."
    ),
    _Option("timeout", "SECONDS", _seconds, "End a GPU test that hangs. Implies --gpu-isolate."),
    _Option(
        "dry_run", None, _switch, "Make gpu_check.limits evaluate Triton launches, with no GPU."
    ),
    _Option(
        "write_checks", "PACKAGE", _packages, "Write checks from the tests' calls of this package."
    ),
    _Option("checks_dir", "DIR", Path, "Where --gpu-write-checks writes (default gpu_checks)."),
)


# So that TOML's `gpu_wait = 60` is read as well as "60". Before pytest 8.4, any value is.
_NUMBER: dict[str, Any] = (
    {"type": "float", "default": None} if pytest.version_tuple >= (8, 4) else {}
)


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpulimits", "GPU limits")
    for option in _OPTIONS:
        help_text = f"{option.help} Also {option.variable}."
        if option.metavar:
            group.addoption(option.flag, metavar=option.metavar, help=help_text)
            parser.addini(option.key, option.help, **(_NUMBER if option.parse is _seconds else {}))
        else:
            group.addoption(option.flag, action="store_const", const="true", help=help_text)
            parser.addini(option.key, option.help, type="bool", default=None)


def read_settings(config: pytest.Config) -> Settings:
    for complaint in _misspellings(config):
        raise pytest.UsageError(complaint)
    return _read(config, config.option, _OPTIONS)


def read_isolation(early_config: pytest.Config) -> Settings:
    """Read --gpu-isolate and --gpu-timeout alone, before pytest has loaded any conftest.py."""
    wanted = [option for option in _OPTIONS if option.name in ("isolate", "timeout")]
    return _read(early_config, early_config.known_args_namespace, wanted)


def read_report(early_config: pytest.Config) -> Path | None:
    """Read --gpu-report before any conftest.py is loaded. Return None if no test is to run."""
    flags = early_config.known_args_namespace
    if any(getattr(flags, name, None) for name in ("help", "version", "markers", "collectonly")):
        return None
    return _read(early_config, flags, [each for each in _OPTIONS if each.name == "report"]).report


def read_dry_run(early_config: pytest.Config) -> Settings:
    """Read --gpu-dry-run, and if it is on --gpu-emulate, before any conftest.py is loaded."""
    flags = early_config.known_args_namespace
    alone = _read(early_config, flags, [each for each in _OPTIONS if each.name == "dry_run"])
    both = [each for each in _OPTIONS if each.name in ("dry_run", "emulate")]
    return _read(early_config, flags, both) if alone.dry_run else alone


def read_writing(early_config: pytest.Config) -> Settings:
    """Read --gpu-write-checks alone, before any conftest.py is loaded."""
    wanted = [each for each in _OPTIONS if each.name == "write_checks"]
    return _read(early_config, early_config.known_args_namespace, wanted)


def _read(config: pytest.Config, flags: Namespace, options: Sequence[_Option]) -> Settings:
    values: dict[str, Any] = {}
    origins = {}
    for option in options:
        origins[option.name], text = _given(config, flags, option)
        if text.strip():
            try:
                values[option.name] = option.parse(text.strip())
            except InputError as error:
                raise pytest.UsageError(f"{origins[option.name]}: {error}") from None
            if option.parse is Path:  # A file's paths start from that file.
                in_file = config.inipath and origins[option.name].startswith(option.key)
                base = (
                    config.inipath.parent
                    if config.inipath and in_file
                    else config.invocation_params.dir
                )
                values[option.name] = base / values[option.name].expanduser()
    if origins.get("rules") == "--gpu-rules":
        values.setdefault("rules", False)
    if values.get("dry_run") and "emulate" not in values:
        values["emulate"], origins["emulate"] = _emulate("sm_90"), origins["dry_run"]
    if values.get("write_checks"):  # So that a fault ends one test, and not the run.
        values["all_tests"] = True
    settings = Settings(**values)
    if settings.require and settings.emulate:
        raise pytest.UsageError(
            f"{origins['require']} asks for a real GPU, and {origins['emulate']} for an emulated "
            "one; drop one of them (GPULIMITS_REQUIRE=0 and --gpu-emulate= override a file)"
        )
    return settings


def _given(config: pytest.Config, flags: Namespace, option: _Option) -> tuple[str, str]:
    """Return where the option's value comes from, and its text. An empty flag turns it off."""
    if (flag := getattr(flags, option.key)) is not None:
        return option.flag, flag
    if variable := os.environ.get(option.variable):
        return option.variable, variable
    origin = f"{option.key} in {config.inipath or 'the -o options'}"
    try:
        value = config.getini(option.key)
        text = "" if value is None else str(value)
        is_toml = config.inipath and config.inipath.suffix == ".toml"
        return origin, text if is_toml else _bare_ini_value(text)
    except (TypeError, ValueError, pytest.UsageError) as error:
        form = f"a quoted {option.metavar}" if option.metavar else "true or false"
        form = "a number, without quotes" if option.parse is _seconds else form
        raise pytest.UsageError(f"{origin}: {error}; write {form}") from None


def _bare_ini_value(text: str) -> str:
    """Remove a trailing comment and surrounding quotes, which pytest keeps in an ini value."""
    text = re.sub(r"\s[#;]\s.*", "", text).strip()
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text)


def _misspellings(config: pytest.Config) -> Iterator[str]:
    """Yield an error for each misspelt setting, which could leave CI green on wrong hardware."""
    variables = [option.variable for option in _OPTIONS]
    for name, value in os.environ.items():
        if name.startswith(_VARIABLE_PREFIX) and name not in variables:
            yield (
                f"{name}={value} is not a setting{did_you_mean(name, variables)}; "
                f"the variables are {', '.join(variables)}"
            )
    # Other gpu_ keys may belong to the project, so only near misses of ours are refused.
    for key in compat.unknown_ini_keys(config):
        spelling = key.lower().replace("-", "_").replace("gpulimits_", "gpu_")
        if meant := nearest(spelling, (option.key for option in _OPTIONS), cutoff=0.85):
            where = config.inipath or "the -o options"
            yield f"{key} in {where} is not a setting; did you mean {meant}?"
