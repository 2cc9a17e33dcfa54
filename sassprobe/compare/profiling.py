"""The profiles of many functions, plain or deep, on all cores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sassprobe.analysis.body import Body
from sassprobe.binary.scan import Demand
from sassprobe.compare.deep import deepened, with_analysis_of
from sassprobe.compare.figures import profile_demand, profile_of
from sassprobe.compare.profile import Profile
from sassprobe.errors import SassprobeError
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.parallel import STRETCH, shared_out
from sassprobe.loading.requests import Loaded, Progress

_PLAIN_STRETCH = 600_000  # most cubins are smaller, so that one worker alone unpacks each


def demand_for(is_deep: bool) -> Demand:
    return profile_demand() | Demand(whole_with=EVERYTHING) if is_deep else profile_demand()


def _deep_profile(loaded: Loaded, known: Mapping[object, Profile], for_format_2: bool) -> Profile:
    profile = profile_of(loaded)
    if profile.identity and (recorded := known.get((loaded.function.arch, profile.identity))):
        return with_analysis_of(profile, recorded)
    return deepened(profile, Body(loaded.function), for_format_2)


def profiles_of(
    batch: Sequence[Loaded], known: Mapping[object, Profile] | None, jobs: int, progress: Progress
) -> list[Profile | str]:
    """Each profile, or why there is none. They are deep unless `known` is None.

    Code that `known` has, by its arch and identity, is not analysed again.
    """
    for_format_2 = any(profile.format == 2 for profile in (known or {}).values())

    def profile(number: int) -> Profile | str:
        loaded = batch[number]
        try:
            if known is None:
                return profile_of(loaded)
            return _deep_profile(loaded, known, for_format_2)
        except SassprobeError as error:
            return str(error)

    functions = [loaded.function for loaded in batch]
    stretch = _PLAIN_STRETCH if known is None else STRETCH
    return shared_out(profile, functions, jobs, progress, stretch)
