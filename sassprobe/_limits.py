"""Bounds on what an input may cost. An environment variable moves each."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from sassprobe.errors import InputError

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


class Limit(NamedTuple):
    variable: str
    default: str
    what: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable) or self.default
        match = re.fullmatch(r"(\d{1,15})\s*([KMG]?)(?:i?B)?", text.strip(), re.I | re.A)
        if not match:
            raise InputError(f"{self.variable}={text!r} is not a number such as 600 or 2G")
        return int(match[1]) * _UNITS[match[2].upper()]

    def refusal(self) -> str:
        return f"over the limit of {self.value:,} {self.what}; set {self.variable} to raise it"

    def enforce(self, amount: int, subject: str) -> None:
        if amount > self.value:
            raise InputError(f"{subject} is {self.refusal()}")


CUBIN_BYTES = Limit("SASSPROBE_MAX_CUBIN", "512M", "bytes for one cubin or text file")
UNPACKED_BYTES = Limit("SASSPROBE_MAX_UNPACKED", "64G", "unpacked bytes for one target")
NESTING = Limit("SASSPROBE_MAX_NESTING", "8", "levels of archives")
TOOL_SECONDS = Limit("SASSPROBE_TOOL_TIMEOUT", "1800", "seconds for one run of a tool")
GPU_SECONDS = Limit("SASSPROBE_GPU_TIMEOUT", "60", "seconds without progress in a step")
CACHE_BYTES = Limit("SASSPROBE_CACHE_SIZE", "1G", "bytes of cache")
PRICED_FUNCTIONS = Limit("SASSPROBE_PRICED_FUNCTIONS", "24", "functions whose findings are priced")
VERIFY_WORK = Limit("SASSPROBE_MAX_VERIFY_WORK", "20K", "units of work")
EMULATED_BYTES = Limit("SASSPROBE_MAX_MEMORY", "8G", "bytes of buffers on the CPU")
BLOCK_INSTRUCTIONS = Limit("SASSPROBE_MAX_BLOCK_STEPS", "1G", "warp instructions for one block")
PROOF_WORK = Limit("SASSPROBE_MAX_PROOF_WORK", "100K", "units of work for one proof")
SHORT_PROOF_WORK = Limit("SASSPROBE_SHORT_PROOF_WORK", "1500", "units of work before `equals` runs")
LAUNCH_INSTRUCTIONS = Limit("SASSPROBE_MAX_STEPS", "32G", "warp instructions for one launch")
STEP_INSTRUCTIONS = Limit(
    "SASSPROBE_MAX_RUN_STEPS", "32G", "warp instructions for one `run` function"
)
SWEEP_INSTRUCTIONS = Limit("SASSPROBE_SWEEP_STEPS", "512M", "warp instructions for a sweep")
SANITIZED_INSTRUCTIONS = Limit("SASSPROBE_SAMPLE_STEPS", "128M", "warp instructions of a sample")
