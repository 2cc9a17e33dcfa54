"""What the other commands print, one module for each."""
