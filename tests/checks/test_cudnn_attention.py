"""A call that cuDNN's attention has refused is not made again, as torch would crash."""

import pytest

from pytest_gpulimits.frameworks.toolkits import cudnn_attention
from pytest_gpulimits.frameworks.toolkits.torch import _mode

from .small import MARKS, limits

pytestmark = MARKS
torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("cuDNN Frontend error: No execution plans support the graph.", [3, 4]),
        ("cuDNN Frontend error: execute(handle, plan) failed", [3, 3, 4]),
        ("CUDA out of memory", [3, 3, 4]),
    ],
)
def test_only_a_graph_that_cannot_be_built_is_remembered(monkeypatch, error, expected):
    monkeypatch.setattr(cudnn_attention, "_layout2error", {})
    monkeypatch.setattr(cudnn_attention, "_called", set())
    lengths = []

    def _scaled_dot_product_cudnn_attention(q, bias, scale):
        lengths.append(len(q))
        raise RuntimeError(error)

    operator = _scaled_dot_product_cudnn_attention
    operator.namespace = "aten"
    mode = _mode(torch)(lambda operator, call: call())
    for scale, length in enumerate([3, 3, 4]):
        with pytest.raises(RuntimeError, match=error[:18]):
            mode.__torch_dispatch__(operator, (), (torch.ones(length), None), {"scale": scale})
    assert lengths == expected
    assert cudnn_attention.is_in_use()


def test_a_check_of_attention_passes_under_the_guard(monkeypatch):
    monkeypatch.setattr(cudnn_attention, "_called", {"_scaled_dot_product_cudnn_attention"})
    q, k, v = torch.linspace(-1, 1, 3 * 48).reshape(3, 1, 2, 3, 8)
    result = limits(torch.nn.functional.scaled_dot_product_attention, q, k, v, only="alignment")
    assert [trial.verdict for trial in result.trials] == ["passed"] * 3
    assert len(cudnn_attention._called) == 2
