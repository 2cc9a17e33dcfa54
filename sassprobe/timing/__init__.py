"""How long a launch takes on a GPU that is not here. `job.estimates_of` is the way in.

`observer` emulates the blocks that `sampling` chooses, while `recording` notes their paths and
addresses. `profile`, `caches` and `stacks` scale those to the whole launch. `sm` simulates an SM on
a few `windows` of a path, and `model` adds the memory system, the waves and the launch itself.
`calibration` fits the numbers of `devices` to the timings of `experiments`.
"""
