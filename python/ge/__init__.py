"""Passes, custom ops, compiling and running for omkit, under the names that GE uses."""

# Nothing is imported here, so that ge.rt2 loads without the compiler.
