"""What each thread of a block holds in a register, as far as the code shows."""
