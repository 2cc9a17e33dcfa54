"""One model of what orders a block's accesses to shared memory, for the checks of wrong code.

`program` keeps the instructions that matter. `simulation` runs a whole block through them, on
abstract values and along every path. `ordering` keeps the accesses that some thread could still
overtake, `barriers` orders them, and `conflicts` compares each new access with them. `survey`
chooses the blocks to run, `trials` runs single launches to show what is only suspected, and the
checks put the hazards into words.
"""
