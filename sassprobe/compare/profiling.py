"""The profiles of many functions, plain or deep, on all cores."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sassprobe.analysis.body import Body
from sassprobe.binary.scan import Demand
from sassprobe.compare.deep import deepened, timing_digest
from sassprobe.compare.profile import Profile, profile_demand, profile_of
from sassprobe.errors import SassprobeError
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.parallel import STRETCH, shared_out
from sassprobe.loading.requests import Loaded, Progress

_PLAIN_STRETCH = 600_000  # most cubins are smaller, so that one worker alone unpacks each


def demand_for(is_deep: bool) -> Demand:
    return profile_demand() | Demand(whole_with=EVERYTHING) if is_deep else profile_demand()


def _deep_profile(loaded: Loaded, known: Mapping[str, Profile]) -> Profile:
    """Code that the baseline knows is not analysed again, so a newer sassprobe raises no alarm."""
    function, profile = loaded.function, profile_of(loaded)
    given = function.resources, function.launch, timing_digest(function.timing)
    code = profile.code and f"{profile.code}{zlib.crc32(ascii(given).encode()):08x}"
    if not (code and code in known):
        return replace(deepened(profile, Body(function)), code=code)
    deep = ("level", "instructions", "findings", "loop", "timing", "code")
    return replace(profile, **{name: getattr(known[code], name) for name in deep})


def profiles_of(
    batch: Sequence[Loaded], known: Mapping[str, Profile] | None, jobs: int, progress: Progress
) -> list[Profile | str]:
    """Each profile, or why there is none. They are deep unless `known` is None."""

    def profile(number: int) -> Profile | str:
        try:
            return (
                profile_of(batch[number]) if known is None else _deep_profile(batch[number], known)
            )
        except SassprobeError as error:
            return str(error)

    functions, stretch = [each.function for each in batch], _PLAIN_STRETCH
    return shared_out(profile, functions, jobs, progress, stretch if known is None else STRETCH)
