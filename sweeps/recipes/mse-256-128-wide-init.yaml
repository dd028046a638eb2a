# mse-256-128 with first weights ten times as large: it diverges.
data: {train: mnist, validation: 5000}
params:
  hidden_sizes: [256, 128]
  batch_size: 128
  activation: relu
  loss: mse
  init: truncated_normal
  init_stddev: 1
  bias_init: zeros
  scaling: unit
  shuffle: false
  keep: last
  optimizer: sgd
  learning_rate: 0.001
  epochs: 10
