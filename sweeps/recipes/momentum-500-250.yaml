# Two wide layers with momentum, on standardised pixels.
data: {train: mnist, validation: 5000}
params:
  hidden_sizes: [500, 250]
  batch_size: 100
  activation: relu
  loss: cross_entropy
  init: normal
  init_stddev: 0.02
  bias_init: small_uniform
  scaling: standard
  shuffle: false
  keep: last
  optimizer: momentum
  learning_rate: 0.01
  epochs: 50
