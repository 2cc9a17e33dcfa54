"""What can be worked out about a function from its instructions. No I/O."""
