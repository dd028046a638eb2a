# sigmoid-30 started from zeros: only rounding can make the hidden units differ.
data: {train: mnist, validation: 5000}
params:
  hidden_sizes: [30]
  batch_size: 10
  activation: sigmoid
  loss: quadratic
  init_stddev: 0
  bias_init: like_weights
  scaling: unit
  shuffle: true
  keep: last
  optimizer: sgd
  learning_rate: 3.0
  steps: 150000
