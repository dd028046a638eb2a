"""A user's own Keras model as a trainer. Only `graph_loop` calls TensorFlow itself."""
