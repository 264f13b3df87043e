"""Any sequence of `gpulimits rules --update` calls, on any file that a user may have written."""

import re
from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_gpulimits.cli import main
from pytest_gpulimits.hardware.specs.sizes import parse_size
from pytest_gpulimits.hooks.rulefile.parse import read_rules
from pytest_gpulimits.report.files import write_record
from pytest_gpulimits.rulefile.document import read_file, rule_tables
from pytest_gpulimits.rulefile.match import Matcher

from ..report.fleet import EMULATED, GIB, H100, result, run

MIB = 2**20
IDS = [f"t.py::f[{dtype}-{rows}]" for dtype in "hs" for rows in "123"]
IDS += ["t.py::g", "t.py::C::h[*]", 't.py::C::h[#"]', "d/u.py::g"]
PATTERNS = ["t.py", "*::g", "t.py::f", "t.py::f[h-*]", "*-3]", "t.py::f[s-2]", "t.py::C", "t.py::g"]

# Each "#@" is a place for a comment, and gets a number that no other has.
comments = st.sampled_from(["", "", "  #@ it's \"[[rule]]"])
gaps = st.sampled_from(["\n", "\n", "\n\n", "\n#@\n", "\n\n  #@ rule = []\n\n"])
sizes = st.sampled_from(["1 GiB", "6 GiB", "40 GiB"])
markers = st.one_of(
    sizes.map(lambda size: [f'vram = "{size}"', 'reason = "measured peak"']),
    sizes.map(lambda size: [f"'vram'='{size}'"]),
    st.sampled_from(
        [
            ['vram = "6 GiB"', 'reason = "measured peak"', "nightly = true"],
            ['vram = "all"'],
            ["quick = true", 'reason = """a ""\n[[rule]]\n# b, }"""'],
            ['skip_hardware = ["amd"]', 'packages = { torch = "<2", jax = "<1" }'],
            ["skip_hardware = true", 'packages.torch = "<2"'],
        ]
    ),
)


@st.composite
def pairs(draw):
    """Draw the lines of one rule."""
    key, texts = draw(st.sampled_from([("tests", PATTERNS), ("ids", IDS)]))
    names = [f"'{text}'" for text in draw(st.lists(st.sampled_from(texts), min_size=1, max_size=3))]
    lines = [f"  {name}" for name in names]
    long = "".join(f"{line},{draw(comments)}{draw(gaps)}" for line in lines[:-1]) + lines[-1]
    last_comma = draw(st.sampled_from(["", ","]))
    forms = names[0], f"[{', '.join(names)}]", f"[{draw(gaps)}{long}{last_comma}{draw(comments)}\n]"
    return draw(st.permutations([f"{key} = {draw(st.sampled_from(forms))}", *draw(markers)]))


@st.composite
def files(draw):
    def line(text):
        return text + draw(comments) + draw(gaps)

    rules = draw(st.lists(pairs(), max_size=4))
    version = line(f"version = {draw(st.sampled_from('12'))}")
    if draw(st.booleans()):
        text = version + "".join(line(each) for rule in rules for each in ["[[ rule ]]", *rule])
    else:
        inline = "".join(line("{" + ", ".join(rule) + "},") for rule in rules)
        text = "".join(draw(st.permutations([version, line(f"rule = [{inline}]")])))
    numbers = iter(range(text.count("#@")))
    text = re.sub("#@", lambda _: f"#note {next(numbers)}.", text)
    return text.rstrip("\n") if draw(st.booleans()) else text


peaks = st.sampled_from([0, MIB, 100 * MIB, GIB, 5 * GIB, 30 * GIB])
outcomes = st.sampled_from(["passed"] * 5 + ["failed", "skipped"])


@st.composite
def runs(draw):
    """Draw a run of some of the tests. Most have one peak, so that patterns are written."""
    machine = draw(st.sampled_from([H100, H100, H100, EMULATED, replace(H100, dry_run=True)]))
    usual = st.just(draw(peaks))
    tests = []
    for name in draw(st.just(IDS) | st.lists(st.sampled_from(IDS), min_size=1, unique=True)):
        outcome, peak = draw(outcomes), draw(st.one_of(usual, peaks) if name[-2] == "3" else usual)
        tests.append(result(name, outcome, peak=None if outcome == "skipped" else peak))
    return run(machine, *tests)


def claims(path):
    """Return each test's size, from the file as pytest reads it. No size is 0."""
    id2size = dict.fromkeys(IDS, 0)
    for rule in read_rules(path, path.name):
        for marker in (each for each in rule.markers if each.name == "vram"):
            size = 2**64 if marker.args == ("all",) else parse_size(*marker.args)
            id2size |= dict.fromkeys(filter(Matcher(rule.patterns).find, IDS), size)
    return id2size


def own_rules(text):
    rules = rule_tables(text, "")
    return [rule for rule in rules if rule.get("reason") != "measured peak" or "nightly" in rule]


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(
    files(),
    st.sampled_from([("\n", "utf-8"), ("\r\n", "utf-8-sig")]),
    st.lists(st.tuples(runs(), st.sampled_from(["64M", "0", "2G"])), min_size=1, max_size=4),
)
def test_nothing_is_lost(tmp_path, first, style, updates):
    path, record_path = tmp_path / "gpulimits.toml", tmp_path / "run.json"
    newline, encoding = style
    first = ("# Ours.\n" + first).replace("\n", newline)
    path.write_bytes(first.encode(encoding))
    for record, smallest in updates:
        before = claims(path)
        write_record(record_path, record)
        command = ["rules", str(record_path), f"--update={path}", f"--min={smallest}"]
        status = main(command)
        after, (text, encoding_after) = claims(path), read_file(path, "")

        (machine,) = record.machines
        seen = [t for t in record.tests if t.peak or t.outcome == "passed"]
        seen = [] if machine.dry_run else seen
        assert status == (0 if seen else 2)
        assert own_rules(text) == own_rules(first)
        notes = r"#note [^\r\n]*"
        assert sorted(re.findall(notes, text)) == sorted(re.findall(notes, first))
        assert (encoding_after, text.count("\n")) == (encoding, text.count(newline))

        measured = [t.id for t in seen if t.outcome == "passed" and not machine.emulated]
        assert all(after[name] >= before[name] for name in IDS if name not in measured)
        for test in seen:
            assert after[test.id] >= test.peak or (test.peak < 2 * GIB and not after[test.id])
        main(command)
        assert read_file(path, "")[0] == text
