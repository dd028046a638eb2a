# Softmax regression: no hidden layer.
data: {train: mnist, validation: 5000}
params:
  hidden_sizes: []
  batch_size: 100
  loss: cross_entropy
  init_stddev: 0
  bias_init: zeros
  scaling: unit
  shuffle: true
  keep: last
  optimizer: sgd
  learning_rate: 0.5
  steps: 1000
