"""What a trial trains. Only workers import the modules that need TensorFlow."""
