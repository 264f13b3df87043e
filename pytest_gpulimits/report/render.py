"""Render a matrix as HTML, Markdown or plain text. Every value put in a template is escaped."""

from collections.abc import Callable
from datetime import datetime, timezone
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from ..hardware.specs.sizes import format_size
from .checks import Reach, checked_ops
from .columns import Hardware
from .escaping import clipped, counted, markdown, visible
from .findings import merged_findings
from .health import health_of
from .matrix import Group, Matrix
from .page_data import page_data
from .results import outcome_of

MOST_MARKDOWN_BYTES = 1_000_000  # GitHub drops a step's summary that is over 1 MiB.
_MARKDOWN_ROWS = 1000  # The most rows listed in each group.
_TERMINAL_ROWS = 10
_SCRIPTS = (
    "common.js",
    "details.js",
    "tests.js",
    "findings.js",
    "checks.js",
    "memory.js",
    "chart.js",
    "controls.js",
)
_REASONS = 3  # The most reasons listed for a check, outside the page.
# Longer text is shortened, so that it cannot crowd out the rest. A failure's place and reason fit.
_WIDTH = 700


def render_html(matrix: Matrix) -> str:
    """Return one self-contained page, with its style, script and data inline."""
    template = _template("page.html.jinja", _visible_unless_markup, autoescape=True)
    style, script = _inline("page.css"), _inline(*_SCRIPTS)
    values = _values(matrix)
    data = page_data(matrix, values["checked"], values["findings"])
    return template.render(values, data=data, style=style, script=script)


def render_markdown(matrix: Matrix) -> str:
    """Return Markdown that fits a GitHub job summary, listing fewer tests if necessary.

    The text says how many tests were left out.
    """
    template = _template("summary.md.jinja", lambda value: markdown(clipped(str(value), _WIDTH)))
    values, limit = _values(matrix), _MARKDOWN_ROWS
    while True:
        text = template.render(values, limit=limit)
        size = len(text.encode())
        if size <= MOST_MARKDOWN_BYTES:
            return text
        limit = limit * MOST_MARKDOWN_BYTES * 9 // (size * 10)


def render_text(matrix: Matrix) -> str:
    template = _template("summary.txt.jinja", lambda value: visible(clipped(str(value), _WIDTH)))
    return template.render(_values(matrix), limit=_TERMINAL_ROWS)


def _inline(*names: str) -> Markup:
    directory = files("pytest_gpulimits.report") / "templates"
    return Markup("\n".join((directory / name).read_text("utf-8") for name in names))


def _values(matrix: Matrix) -> dict[str, Any]:
    """Return what every template shows."""
    checked = checked_ops(matrix)
    short = [op for op in checked if not op.past_limit]
    findings = merged_findings(matrix)
    return {
        "matrix": matrix,
        "health": health_of(matrix),
        "checked": checked,
        "short": short,
        "findings": findings,
        "new": [each for each in findings if each.is_new],
    }


def _template(
    name: str, finalize: Callable[[object], str], *, autoescape: bool = False
) -> jinja2.Template:
    """Load a template that passes every value it prints through `finalize`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pytest_gpulimits.report"),
        autoescape=autoescape,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "check_circular": False}
    environment.filters.update(
        counted=counted,
        date=_date,
        hardware=Hardware.of,
        outcome=outcome_of,
        size=partial(format_size, round_up=True),
    )
    return environment.get_template(
        name, globals={"Group": Group, "Reach": Reach, "reasons": _REASONS}
    )


def _visible_unless_markup(value: object) -> str:
    return value if isinstance(value, Markup) else visible(str(value))


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M} UTC"
