"""Run `gpu_check.limits` on a small call of each of 46 ops of liger-kernel and fla-core.

    pytest examples/survey_libraries.py -n 8 --gpu-timeout=120 --gpu-report=survey.json

It was written for liger-kernel 0.8.7 and fla-core 0.6.2. In a reproducer, `op` is `load(PATH)`.
"""

from importlib import import_module

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("liger_kernel")
pytest.importorskip("fla")

pytestmark = pytest.mark.needs_real_gpu

LIGER = "liger_kernel.transformers.functional.liger_"
WIDTH = 512


def floats(*shape, dtype=torch.bfloat16, grad=True):
    return torch.randn(shape, dtype=dtype, device="cuda").requires_grad_(grad)


def singles(*shape):
    return floats(*shape, dtype=torch.float32)


def rows():
    return floats(6, WIDTH)


def weight():
    return floats(WIDTH)


def labels():
    return torch.randint(WIDTH, (6,), device="cuda")


def shares(*, log, grad):
    """Return rows of probabilities, or their logarithms."""
    values = floats(6, WIDTH, grad=False).softmax(1)
    return (values.log() if log else values).requires_grad_(grad)


def heads():
    """Return (batch, time, head, width), with rows of length 1."""
    return torch.nn.functional.normalize(floats(3, 80, 2, 32, grad=False), dim=3).requires_grad_()


def gates(*shape):
    """Return the logarithms of decay factors."""
    return torch.nn.functional.logsigmoid(floats(*shape, grad=False)).requires_grad_()


def rates():
    return floats(3, 80, 2, grad=False).sigmoid().requires_grad_()


def rotary(*outer):
    """Return a query and a key as (batch, head, time, width), and their cosines and sines."""
    halves = [floats(*outer, 10, 32, grad=False) for _ in ("cos", "sin")]
    angles = [torch.cat([each, each], -1) for each in halves]
    return [
        *(floats(5, 10, 4, 64, grad=False).transpose(1, 2).requires_grad_() for _ in "qk"),
        *angles,
    ]


PATH2ARGUMENTS = {
    f"{LIGER}attn_res": lambda: [floats(4, 3, 5, WIDTH), weight(), weight()],
    f"{LIGER}cross_entropy": lambda: [rows(), labels()],
    f"{LIGER}dyt": lambda: [rows(), floats(1), weight(), weight()],
    f"{LIGER}fused_add_rms_norm": lambda: [rows(), rows(), weight(), 1e-6],
    f"{LIGER}fused_linear_cross_entropy": lambda: [floats(6, 64), floats(WIDTH, 64), labels()],
    f"{LIGER}fused_neighborhood_attention": lambda: [floats(3, 2, 48, 32) for _ in "qkv"],
    f"{LIGER}geglu": lambda: [rows(), rows()],
    f"{LIGER}group_norm": lambda: [floats(3, 32, 1024), floats(32), floats(32), 32, 8, 1e-6],
    f"{LIGER}jsd": lambda: [shares(log=True, grad=True), shares(log=True, grad=False)],
    f"{LIGER}kl_div": lambda: [shares(log=True, grad=True), shares(log=False, grad=False)],
    f"{LIGER}layer_norm": lambda: [rows(), weight(), weight(), 1e-6],
    f"{LIGER}mhc_post_res": lambda: [
        *(floats(3, 5, 4, WIDTH), floats(3, 5, WIDTH), singles(3, 5, 4), singles(3, 5, 4, 4))
    ],
    f"{LIGER}mhc_pre": lambda: [floats(3, 5, 4, WIDTH), singles(3, 5, 4)],
    f"{LIGER}modulated_rms_norm": lambda: [rows(), weight(), rows()],
    f"{LIGER}multi_token_attention": lambda: [floats(3, 4, 48, 48), floats(4, 4, 1, 1)],
    f"{LIGER}poly_norm": lambda: [rows(), floats(3), floats()],
    f"{LIGER}qwen2vl_mrope": lambda: [*rotary(3, 5), [8, 12, 12]],
    f"{LIGER}relu_squared": lambda: [rows()],
    f"{LIGER}rms_norm": lambda: [rows(), weight(), 1e-6],
    f"{LIGER}rope": lambda: rotary(1),
    f"{LIGER}softmax": lambda: [rows()],
    f"{LIGER}sparsemax": lambda: [rows()],
    f"{LIGER}swiglu": lambda: [rows(), rows()],
    f"{LIGER}tvd": lambda: [shares(log=False, grad=True), shares(log=False, grad=False)],
    "fla.modules.activations.fast_gelu_impl": lambda: [rows()],
    "fla.modules.activations.logsigmoid": lambda: [rows()],
    "fla.modules.activations.sigmoid": lambda: [rows()],
    "fla.modules.activations.sqrelu": lambda: [rows()],
    "fla.modules.activations.swiglu": lambda: [rows(), rows()],
    "fla.modules.activations.swiglu_linear": lambda: [rows(), rows(), floats(64, WIDTH), None],
    "fla.modules.activations.swish": lambda: [rows()],
    "fla.modules.norm.fused_norm_gate.layer_norm_gated": lambda: [rows(), rows(), weight(), None],
    "fla.modules.norm.fused_norm_gate.rms_norm_gated": lambda: [rows(), rows(), weight(), None],
    "fla.modules.norm.l2norm.l2norm": lambda: [floats(6, 128)],
    "fla.modules.norm.layernorm.layer_norm": lambda: [rows(), weight(), weight()],
    "fla.modules.norm.layernorm.rms_norm": lambda: [rows(), weight(), None],
    "fla.modules.token_shift.token_shift": lambda: [floats(3, 10, WIDTH)],
    "fla.ops.fused_recurrent_delta_rule": lambda: [heads(), heads(), heads(), rates()],
    "fla.ops.fused_recurrent_gla": lambda: [heads(), heads(), heads(), gates(3, 80, 2, 32)],
    "fla.ops.fused_recurrent_retention": lambda: [heads(), heads(), heads()],
    "fla.ops.fused_recurrent_simple_gla": lambda: [heads(), heads(), heads(), gates(3, 80, 2)],
    "fla.ops.hgrn.chunk_hgrn": lambda: [floats(1, 192, 2048), gates(1, 192, 2048)],
    "fla.ops.hgrn.fused_recurrent_hgrn": lambda: [floats(3, 80, WIDTH), gates(3, 80, WIDTH)],
    "fla.ops.utils.chunk_global_cumsum": lambda: [floats(3, 80, 2, grad=False)],
    "fla.ops.utils.chunk_local_cumsum": lambda: [floats(3, 80, 2, grad=False), 16],
    "fla.ops.utils.mean_pooling": lambda: [heads(), 16],
}


def load(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", PATH2ARGUMENTS, ids=lambda path: path.replace(LIGER, "liger."))
def test_op(gpu_check, path):
    torch.manual_seed(0)
    gpu_check.limits(load(path), *PATH2ARGUMENTS[path]())
