"""Replay recordings of real machines on the simulators. `scripts/replay --help` lists the formats.

Each file of `formats` reads one kind into a `Recording`. `files` picks the reader, `merge` joins the
recordings, `machine` makes a `sim.Machine` and a `Host` of the result, and `command` runs gpu-validate there.
"""
