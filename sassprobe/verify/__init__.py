"""Whether two builds of a function compute the same: `verify`, and what `diff --results` shares.

`rule.py` is the way in. `assembly.py` finds a cubin's PTX and assembles it again, `subjects.py`
makes a function into something that the prover can run, and `job.py` asks the prover.
"""
