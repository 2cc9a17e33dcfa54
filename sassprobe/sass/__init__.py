"""The model of SASS: operands, instructions, functions and their listings. No I/O."""
