"""Tests that know nothing of the plugin, and pass if their GPU seems to be an RTX 4090."""

import pytest
import torch
import triton

from kernels import NEEDS_HOPPER, copied, matrices, multiply, tuned

DRIVER = triton.runtime.driver.active
DEVICE = "cuda" if torch.version.cuda else "cpu"
AT_IMPORT = torch.cuda.get_device_name(), torch.cuda.get_device_capability()


def test_queries():
    assert AT_IMPORT == ("NVIDIA GeForce RTX 4090", (8, 9))
    found = torch.cuda.get_device_properties(0)
    assert (found.total_memory, found.shared_memory_per_block_optin) == (24 * 2**30, 101_376)
    assert (found.multi_processor_count, found.warp_size) == (128, 32)
    assert DRIVER.get_current_target().arch == 89
    assert DRIVER.utils.get_device_properties(0)["max_shared_mem"] == 101_376


def test_too_many_stages():
    with pytest.raises(triton.OutOfResources, match="Required: 131072, Hardware limit: 101376"):
        multiply(*matrices(DEVICE), BK=128, num_stages=5)


def test_what_counts_is_the_need_on_that_card():
    """Compiled for Hopper, this takes 131,072 bytes."""
    multiply(*matrices(DEVICE), BK=128, num_stages=4)


def test_an_autotuner_passes_over_what_does_not_fit():
    kernel = tuned(5, 4)
    multiply(*matrices(DEVICE), kernel)
    assert kernel.best_config.num_stages == 4


def test_an_instruction_that_the_card_lacks():
    with pytest.raises(triton.runtime.errors.PTXASError, match=r"does not compile for .*RTX 4090"):
        copied(torch.ones(4, dtype=torch.int32, device=DEVICE), ASSEMBLY=NEEDS_HOPPER)
