"""The block with which a source launches each of its kernels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

from sassprobe.errors import InputError
from sassprobe.rules.launches import whole_number
from sassprobe.rules.tied_blocks import TiedBlock
from sassprobe.sass.launch import Block
from sassprobe.sass.names import base_name, template_arguments, template_name, template_numbers
from sassprobe.toolkit.launch_sites import LaunchSite


def block_in_source(
    symbol: str, sites: Sequence[LaunchSite], symbols: Iterable[str]
) -> Block | None:
    """Only if every launch that may be of this kernel has the same. `symbols` are its cubin's."""
    name = base_name(symbol)
    own = [site for site in sites if site.kernel == name and _may_launch(site, symbol)]
    if not own or any(site.block is None for site in own):
        return None
    others = (other for other in symbols if other != symbol and base_name(other) == name)
    if not all(_is_another_instance(other, symbol) for other in others):
        return None  # the name alone does not say which kernel a launch is of
    with suppress(InputError):
        blocks = {TiedBlock(site.block or "").of(symbol) for site in own}
        return blocks.pop() if len(blocks) == 1 else None
    return None


def _is_another_instance(other: str, symbol: str) -> bool:
    arguments = {template_arguments(other), template_arguments(symbol)} - {""}
    return len(arguments) == 2 and template_name(other) == template_name(symbol)


def _may_launch(site: LaunchSite, symbol: str) -> bool:
    for written, number in zip(site.template_arguments, template_numbers(symbol), strict=False):
        with suppress(InputError):
            if written and number is not None and whole_number(written, "", least=0) != number:
                return False
    return True
