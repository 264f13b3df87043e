"""The source of the helpers that a reproducer may hold. It must run without this plugin."""

HOST = """
def host(array):
    return numpy.array(array.tolist() if hasattr(array, "tolist") else array)
"""

CHECK = '''
def check(got, expected, rtol, atol, share=0):
    """At most that share of the values may be wrong. An expected NaN allows any value."""
    assert got.shape == expected.shape or got.size == expected.size == 0, got.shape
    wrong = ~numpy.isclose(got, expected, rtol, atol) & ~numpy.isnan(expected)
    assert wrong.sum() <= share * wrong.size, f"{got[wrong][:4]} should be {expected[wrong][:4]}"
'''

CHECK_SLOPES = '''
def check_slopes(name, values, directions, step, weights, rtol, atol):
    """Along each direction, the gradient must agree with a central difference of the results."""
    gradient, slopes, differences, sizes = host(failing(values)[name]), [], [], []
    for direction in directions:
        up, down = failing(values + step * direction), failing(values - step * direction)
        rises = [(host(up[end]) - host(down[end])) * weights[end] for end in weights]
        differences.append(sum(each[numpy.isfinite(each)].sum() for each in rises) / (2 * step))
        slopes.append((gradient * direction).sum())
        sizes.append(numpy.linalg.norm(gradient * direction))
    rms = lambda each: numpy.sqrt(numpy.mean(numpy.square(each)))
    allowed = atol + rtol * max(rms(sizes), rms(differences))
    assert rms(numpy.subtract(slopes, differences)) <= allowed, (name, slopes, differences)
'''

# `full` is an expression for `size + 2 * gap` elements of `value`.
GUARDED = '''
zones = []

def guarded(like, size, value, gap=2**16):
    """Return a flat array between two zones of `value`, which the op must not read or write."""
    flat = {full}
    zones.extend([(flat[:gap], value), (flat[-gap:], value)])
    return flat[gap:-gap]
'''

CHECK_ZONES = """
for zone, value in zones:
    assert (zone == value if value == value else zone != zone).all(), "a write outside an array"
"""

# `moving` may be a statement that puts `array` between guard zones.
POISONED = '''
def poisoned(owner, name):
    """Make that function fill its arrays, so that a value that is never written shows."""
    make = getattr(owner, name)
    def fill(*args, **kwargs):
        array = make(*args, **kwargs){moving}
        {data}[...] = 127 if "int" in str(array.dtype) else numpy.nan
        return array
    return mock.patch.object(owner, name, fill)
'''

ALIAS = '''
class Alias(torch.autograd.Function):
    """Gives the same memory as a tensor that is no leaf, so that it may be changed in place."""
    forward = staticmethod(lambda context, leaf: leaf.data)
    backward = staticmethod(lambda context, gradient: gradient)
'''

WITH_CONFIGURATION = '''
def steered(tuner, *args, run=triton.runtime.Autotuner.run, **kwargs):
    """Give each autotuner its configuration {number}, counted from 0, if that compiles."""
    tuner.nargs = dict(zip(tuner.arg_names, args))
    configs = tuner.prune_configs(dict(kwargs)) if len(tuner.configs) > 1 else tuner.configs
    try:
        with mock.patch.object(tuner, "configs", [configs[{number} % len(configs)]]):
            return run(tuner, *args, **kwargs)
    except triton.TritonError:
        return run(tuner, *args, **kwargs)
'''

TUNING_AFRESH = '''
def steered(tuner, *args, run=triton.runtime.Autotuner.run, **kwargs):
    """Make each autotuner time its configurations again, as it does for a new key."""
    with mock.patch.dict(vars(tuner), cache={}, cache_results=False):
        return run(tuner, *args, **kwargs)
'''
