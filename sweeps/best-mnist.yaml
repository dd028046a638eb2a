# An accurate dense network for MNIST, in half an hour.
# Strong noise learns slowly and pays late, so no trial is pruned. The time that confirming would
# take goes to longer trials, and to training the winner on the validation rows too.
data: mnist
timeout: 30m
pruner: none
confirm: false
refit: true
start_from:
  - {schedule: constant, learning_rate: 0.002, input_noise: 0.35, hidden_noise: 0.3, weight_decay: 0.08}
  - {schedule: cosine, learning_rate: 0.004, input_noise: 0.4, hidden_noise: 0.3, weight_decay: 0.08}
params:
  hidden_sizes: [800, 400, 250]
  batch_norm: true
  schedule: {choices: [constant, cosine]}
  learning_rate: {low: 1.5e-3, high: 5e-3, log: true}
  warmup: 0.02
  input_noise: {low: 0.3, high: 0.5}
  hidden_noise: {low: 0.2, high: 0.4}
  weight_decay: {low: 0.05, high: 0.15, log: true}
  weight_averaging: 0.9
  label_smoothing: 0.1
  batch_size: 256
  epochs: 110
  keep: last
