"""Run `gpu_check.limits` on one of torch's own example calls for each op, forward and backward.

    pytest examples/survey_torch.py -n 8 --gpu-timeout=20 --gpu-report=survey.json

Each op is a test, so -k picks ops, -n shares them out, and --last-failed runs the failures again.
SURVEY_PROBES=shapes,modes in the environment runs those probes alone.
torch's list of examples needs the package expecttest. In a reproducer, `op` is `example(NAME)[0]`.
"""

import itertools
import os
import re

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")
op_db = pytest.importorskip("torch.testing._internal.common_methods_invocations").op_db
opinfo = pytest.importorskip("torch.testing._internal.opinfo.core")
tree_leaves = torch.utils._pytree.tree_leaves

# The narrowest come first, as they reach a limit on the least memory. A long sum overflows float16.
DTYPES = torch.bfloat16, torch.float16, torch.float32

LEFT_OUT = [
    # These run the kernels of other ops.
    r"masked\..*|__r.*|(?!index).*_copy|.*_ex|fft\.(i?h.*|.*fftn)",
    r"as_strided.*",  # It depends on where an array lies in its storage, which the probes change.
    r"to_sparse",  # It gives no dense result.
    r"linalg\.eig",  # It refuses a gradient with arbitrary weights.
]


def is_wanted(info):
    """Whether to survey the op. All elementwise ops share one loop, so two stand for the rest."""
    elementwise = isinstance(info, opinfo.UnaryUfuncInfo | opinfo.BinaryUfuncInfo)
    left_out = re.fullmatch("|".join(LEFT_OUT), info.name)
    return (
        info.supports_autograd and not left_out and (info.name in ("add", "exp") or not elementwise)
    )


def first_variants(infos):
    """Keep one variant of each op. Those of `interpolate` and `pad` have kernels of their own."""
    key2info = {}
    for info in infos:
        apart = info.name.endswith(("interpolate", "pad"))
        key2info.setdefault(info.full_name if apart else info.name, info)
    return key2info.values()


NAME2INFO = {info.full_name: info for info in first_variants(filter(is_wanted, op_db))}


def tensors(sample):
    leaves = tree_leaves([sample.input, sample.args, sample.kwargs])
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def is_ordinary(sample):
    return all(t.layout is torch.strided and 0 < t.numel() <= 2**14 for t in tensors(sample))


def example(name, device="cuda"):
    """Return the op, and the arguments of its largest small example in the narrowest float."""
    info = NAME2INFO[name]
    dtypes = info.supported_backward_dtypes(device)
    dtype = next((each for each in DTYPES if each in dtypes), None)
    torch.manual_seed(0)
    samples = info.sample_inputs(device, dtype, requires_grad=True) if dtype else []
    samples = [each for each in itertools.islice(samples, 50) if tensors(each)]
    samples = list(filter(is_ordinary, samples))
    if not samples:
        pytest.skip("torch has no small example of it with dense floats")
    sample = max(samples, key=lambda each: tensors(each)[0].numel())
    if name in ("linalg.eigh", "linalg.eigvalsh"):  # Their gradients are for symmetric matrices.
        sample.input = (sample.input + sample.input.mT).detach().requires_grad_()
    if name == "linalg.svd":  # Its gradient ignores the extra columns of full matrices.
        sample.kwargs["full_matrices"] = False

    def op(x, args, kwargs):
        return info.op(x, *args, **kwargs)

    return op, (sample.input, sample.args, sample.kwargs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAME2INFO)
def test_op(gpu_device, gpu_check, name):
    op, arguments = example(name, "cpu" if gpu_device.emulated else "cuda")
    gpu_check.limits(op, *arguments, only=os.environ.get("SURVEY_PROBES"))
