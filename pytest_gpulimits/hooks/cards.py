"""Start `--gpu-as`, and give each of several cards an xdist worker of its own."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

from ..exceptions import UnsupportedError
from . import options
from .state import find_role

if TYPE_CHECKING:
    from ..hardware.specs.records import DeviceInfo

_started_key = pytest.StashKey[bool]()


def distribute(config: pytest.Config) -> None:
    """If several cards are named, have xdist run every test on each. That replaces any `-n`."""
    count = len(options.read_cards(config, config.option).cards)
    if not count or find_role(config).worker:
        return
    if not hasattr(config.option, "tx"):
        raise pytest.UsageError("several cards need pytest-xdist; install it, or name one card")
    if config.option.tx or config.option.usepdb:
        other = "--tx" if config.option.tx else "--pdb"
        raise pytest.UsageError(f"several cards each take a worker; drop {other}, or name one card")
    workers = [f"popen//env:{options.CARD_NUMBER}={number}" for number in range(count)]
    vars(config.option).update(dist="each", tx=workers, numprocesses=None, distload=False)


def start(config: pytest.Config, settings: options.Settings) -> None:
    """Under --gpu-as, patch each framework as it is imported, unless that is arranged already."""
    if not settings.card or config.stash.get(_started_key, False):
        return
    from ..frameworks.importing import on_import
    from ..hardware.specs.other_card import presented_as

    config.stash[_started_key] = True
    card = presented_as(_real_gpu(settings.cards or [settings.card]), settings.card)
    stack = ExitStack()
    config.add_cleanup(stack.close)
    names = "torch", "cupy", "triton"
    stack.enter_context(on_import(names, lambda name: _patch(name, card, stack)))


def _real_gpu(cards: "Sequence[DeviceInfo]") -> "DeviceInfo":
    """Return the first GPU, or end the run if it cannot stand in for one of the cards."""
    from ..hardware.specs.other_card import refusal
    from ..machine.machine import Machine

    machine, archs = Machine(), ",".join(str(each.arch) for each in cards)
    cure = f"with no such GPU, give --gpu-dry-run --gpu-emulate={archs}"
    for card in cards:
        if card.vendor is None:
            raise pytest.UsageError("--gpu-as takes a card; for the CPU, give --gpu-emulate=host")
        if machine.absence:
            raise pytest.UsageError(f"--gpu-as runs kernels on a GPU: {machine.absence}; {cure}")
        if why := refusal(machine.device, card):
            raise pytest.UsageError(
                f"--gpu-as: {machine.device.label} cannot stand in for {card.name} ({card.arch}): "
                f"{why}; {cure}"
            )
    return machine.device


def _patch(name: str, card: "DeviceInfo", stack: ExitStack) -> None:
    from unittest import mock

    from ..frameworks.other_card import cupy_patches, torch_patches

    if name == "triton":
        from ..triton.capture.as_card import triton_patches

        patches = triton_patches(card)
    else:
        patches = (torch_patches if name == "torch" else cupy_patches)(sys.modules[name], card)
    try:
        for owner, attribute, value in patches:
            stack.enter_context(mock.patch.object(owner, attribute, value, create=True))
    except UnsupportedError as error:
        raise pytest.UsageError(f"--gpu-as: {error}") from None
