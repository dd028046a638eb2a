# Softmax regression at rate 1, which equals a loss summed over the batch at 0.01.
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
  learning_rate: 1.0
  steps: 1000
