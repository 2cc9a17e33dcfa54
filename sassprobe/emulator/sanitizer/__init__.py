"""An observer of the emulator that finds races, unwritten values and faulty synchronisation.

`running.sanitize` is the entry. Races are found with vector clocks (`clocks`, `ordering`) and each
sector's last accesses (`history`). Unwritten bits are followed through registers (`shadows`,
`following`), and told from a struct's padding by its type (`padding`, `source_types`). Each array's
bounds come from the PTX (`arrays`), and a second run shows what ptxas hides (`unoptimised`,
`unset_variables`). `translation` adds the steps to each instruction, and `findings` words what
they saw.
"""
