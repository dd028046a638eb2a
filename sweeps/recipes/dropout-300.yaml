# One ReLU layer with dropout, trained by Adagrad.
data: {train: mnist, validation: 5000}
params:
  hidden_sizes: [300]
  batch_size: 100
  activation: relu
  loss: cross_entropy
  init: truncated_normal
  init_stddev: 0.1
  bias_init: zeros
  scaling: unit
  shuffle: true
  keep: last
  output_init: zeros
  dropout: 0.25
  optimizer: adagrad
  learning_rate: 0.35
  steps: 3000
