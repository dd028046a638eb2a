# An accurate dense network for Fashion-MNIST, in half an hour.
# Strong dropout learns slowly and pays late, so no trial is pruned. The time that confirming would
# take goes to longer trials, and to training the winner on the validation rows too.
data: fashion-mnist
timeout: 30m
pruner: none
confirm: false
refit: true
start_from:
  - {schedule: constant, learning_rate: 0.001, input_dropout: 0.17, dropout: 0.17, weight_decay: 0.07}
  - {schedule: cosine, learning_rate: 0.0015, input_dropout: 0.2, dropout: 0.2, weight_decay: 0.08}
params:
  hidden_sizes: [1000, 500]
  scaling: root
  schedule: {choices: [constant, cosine]}
  learning_rate: {low: 7e-4, high: 2e-3, log: true}
  warmup: 0.02
  input_dropout: {low: 0.12, high: 0.25}
  dropout: {low: 0.1, high: 0.3}
  weight_decay: {low: 0.05, high: 0.12, log: true}
  weight_averaging: 0.93
  label_smoothing: 0.1
  batch_size: 256
  epochs: 95
  keep: last
