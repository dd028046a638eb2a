"""Which configs to train, how far, where, and which one wins."""
