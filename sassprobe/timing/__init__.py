"""How long a launch takes on a GPU that is not here. `launches.time_launch` is the way in.

`sampling` emulates some of its blocks, while `recording` notes their paths and addresses.
`profile` and `caches` scale those to the whole launch. `sm` simulates an SM, and `model` adds
the memory system, the waves and the launch itself.
"""
