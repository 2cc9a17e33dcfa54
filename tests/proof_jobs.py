"""The proofs that a source's directives ask for, as jobs that have not run."""

from unittest.mock import patch

from sassprobe.gate.check import run
from sassprobe.gate.config import Config
from sassprobe.gate.plan import plan_check
from sassprobe.loading.requests import no_progress
from sassprobe.measure.mode import ANYWHERE
from sassprobe.measure.preparation import Prepared, prepare_steps
from sassprobe.measure.proofs import ProofOrSweep
from sassprobe.results import Report
from sassprobe.targets.selection import Selection


def function_proofs(files, archs, toolkit):
    """The arch, the claim and the job, for each pair of __device__ functions."""
    found = []

    def collect(steps, compiled, *_):
        places = {step: None for step in steps if step.assertion.verb in ("equals", "proves")}
        for step, prepared in prepare_steps(places, compiled, toolkit, no_progress).items():
            if not isinstance(prepared, Prepared):
                continue
            job = prepared.job.proof if isinstance(prepared.job, ProofOrSweep) else prepared.proof
            if job:
                claim = f"{step.function.name} {step.assertion.text}"
                found.append((str(step.function.arch), claim, job))
        return Report()

    with patch("sassprobe.measure.steps.run_steps", collect):
        run(plan_check(Selection.parse(files, archs=archs), Config()), toolkit, ANYWHERE)
    return found
