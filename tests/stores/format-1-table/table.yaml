data: churn.csv
trials: 5
confirm: {top: 2, seeds: 1}
params:
  learning_rate: {low: 3e-3, high: 1e-1, log: true}
  hidden_sizes: [6]
  loss: {choices: [cross_entropy, mse]}
  dropout: 0.1
  batch_size: 16
  epochs: 9
