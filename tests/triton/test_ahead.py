"""Rehearsing an op, and compiling its kernels ahead. Triton compiles, and no kernel runs."""

import pytest

from pytest_gpulimits.hardware.specs.profiles import profile

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

from pytest_gpulimits.triton.capture import ahead, compat, on_gpu, tensors  # noqa: E402
from pytest_gpulimits.triton.capture.rehearsal import rehearsing  # noqa: E402
from pytest_gpulimits.triton.capture.tuning import steering  # noqa: E402
from pytest_gpulimits.triton.dry import pretend  # noqa: E402

pytestmark = [
    pytest.mark.triton,
    pytest.mark.skipif(not ahead.is_supported(), reason="needs Triton 3.5"),
]

DEVICE = profile("sm_90")


def copy_rows(x, y, width, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * width + tl.arange(0, BLOCK)
    tl.store(y + offsets, tl.load(x + offsets))


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    """A kernel with empty caches. Its `launched` has the name of each launch that is made."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    function, patch = triton.jit(copy_rows), compat.stand_in_driver(DEVICE, 2**16)
    function.launched = []
    patch[2].launcher_cls = lambda source, metadata: None
    run = property(lambda each: lambda *_: function.launched.append(each.name))
    monkeypatch.setattr(triton.compiler.CompiledKernel, "run", run)
    monkeypatch.setattr(triton.compiler.CompiledKernel, "_init_handles", lambda _: None)
    with compat.patched([patch, *pretend.cuda_queries(DEVICE)]):
        yield function


def twice(kernel, x):
    for block in 16, 32:
        x, given = torch.empty_like(x), x
        kernel[(len(x),)](given, x, x.shape[1], block)
    return x


def rehearse(op, least_bytes=2**30):
    with steering(), rehearsing(DEVICE, tensors.untouched, least_bytes) as rehearsal:
        op()
    return rehearsal


def must_compile(op):
    with steering(), on_gpu.previewing(DEVICE, 2**30, may_compile=False) as preview:
        op()
    return preview.must_compile


@pytest.mark.parametrize("is_tuned", [False, True])
def test_after_a_rehearsal_the_op_waits_for_no_compiler(kernel, is_tuned):
    configs = [triton.Config({}, num_warps=each) for each in (1, 2)]
    launcher = triton.autotune(configs, [])(kernel) if is_tuned else kernel

    def op():
        twice(launcher, torch.ones(3, 32))

    assert must_compile(op)
    found = rehearse(op).uncompiled
    assert (len(found), kernel.launched) == (2, [])
    ahead.compile_all(found, 2)
    assert not must_compile(op)
    assert kernel.launched == ["copy_rows"] * 2
    assert rehearse(op).uncompiled == []
    assert len(kernel.launched) == 2


def test_a_kernel_that_does_not_compile_raises_at_its_launch(kernel):
    def op():
        kernel[(1,)](torch.ones(3), torch.ones(3), 3, 3)

    ahead.compile_all(rehearse(op).uncompiled, 2)
    with pytest.raises(triton.CompilationError, match="power of 2"):
        op()


def test_an_overflow_is_found_with_nothing_compiled(kernel):
    rehearsal = rehearse(lambda: twice(kernel, torch.empty(2**19 + 3, 4096, dtype=torch.float16)))
    assert "wraps" in rehearsal.fault
    assert (rehearsal.uncompiled, kernel.launched) == ([], [])


def test_indices_are_computed_by_a_real_launch(kernel):
    rehearsal = rehearse(lambda: twice(kernel, torch.ones(3, 32, dtype=torch.int32)))
    assert (rehearsal.uncompiled, len(kernel.launched)) == ([], 2)


def test_torch_computes_nothing_from_what_a_kernel_has_not_written(kernel):
    table, found = torch.ones(5), []
    rehearse(lambda: found.append(table[twice(kernel, torch.ones(3, 32)).long() + 99]))
    assert found[0].shape == (3, 32)
    assert not tensors.is_known(found[0])
    assert tensors.is_known(table)


@pytest.mark.parametrize(
    ("make", "is_wrong"),
    [
        (lambda kernel: torch.ones(8).cos(), False),
        (lambda kernel: torch.ones(2**20).cos(), True),
        (lambda kernel: twice(kernel, torch.ones(3, 32))[1:].detach(), True),
    ],
)
def test_values_that_the_op_keeps_must_have_been_computed(kernel, make, is_wrong):
    cache = []
    assert rehearse(lambda: cache.append(make(kernel))).has_left_wrong_values() == is_wrong
    assert not rehearse(lambda: make(kernel)).has_left_wrong_values()
