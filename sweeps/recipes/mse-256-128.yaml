# Squared error at a rate far too low: the loss falls, and accuracy stays near a half.
data: {train: mnist, validation: 5000}
params:
  hidden_sizes: [256, 128]
  batch_size: 128
  activation: relu
  loss: mse
  init: truncated_normal
  init_stddev: 0.1
  bias_init: zeros
  scaling: unit
  shuffle: false
  keep: last
  optimizer: sgd
  learning_rate: 0.001
  epochs: 10
