"""Proving that two pieces of SASS compute the same bits, or finding an input on which they differ.

`functions`, `launches` and `any_launch` each set up one kind of comparison. `executor` turns both
sides into terms, `decider` compares those, and a counterexample is replayed on the emulator.
"""
