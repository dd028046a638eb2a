"""The network and its training. Only workers import the modules that need TensorFlow."""
