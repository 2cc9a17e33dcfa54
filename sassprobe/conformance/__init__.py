"""Holding the emulator to the hardware, one instruction form at a time."""
