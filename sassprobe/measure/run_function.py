"""`run`: a user's Python function, handed a kernel."""

from __future__ import annotations

import inspect
import json
from typing import Any, NamedTuple

from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.user_code import load_function
from sassprobe.errors import InputError
from sassprobe.results import PASS
from sassprobe.rules.launches import PythonFunction


class Run(NamedTuple):
    cubin: bytes
    kernel: str
    function: PythonFunction

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        function = load_function(self.function)
        try:
            inspect.signature(function).bind(None)
        except TypeError:
            raise InputError(f"{self.function} must take one argument, the kernel") from None
        returned = function(Kernel(module, self.kernel))
        if self.kernel not in module.launched:
            raise InputError(f"{self.function} never launched the kernel, so it checked nothing")
        if returned is not None and not isinstance(returned, dict):
            raise InputError(
                f"{self.function} returned {returned!r}; it must assert, and return a dict or "
                "nothing"
            )
        figures = json.loads(json.dumps(returned or {}, default=_plain))
        return Answer(PASS, data={**figures, "method": "sample"})


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
