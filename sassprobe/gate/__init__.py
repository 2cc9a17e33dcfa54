"""The configuration, the plan of a run, the check, waivers and `init`."""
