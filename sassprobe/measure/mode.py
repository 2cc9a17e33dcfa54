"""Whether the directives that need a GPU may be skipped."""

from enum import Enum


class GpuMode(Enum):
    AUTO = "auto"
    REQUIRE = "require"
    OFF = "off"
