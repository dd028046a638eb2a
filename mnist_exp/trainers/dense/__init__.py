"""The built-in dense network, on the fast path."""
