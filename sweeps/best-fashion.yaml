# An accurate dense network for Fashion-MNIST, in about ten minutes on two cores.
# Strong dropout learns slowly and pays late, so no trial is pruned.
data: fashion-mnist
trials: 14
pruner: none
confirm: {top: 3, seeds: 2}
params:
  hidden_sizes: {choices: [[512, 256], [512, 512], [768, 384]]}
  scaling: root
  learning_rate: {low: 1e-3, high: 2.5e-3, log: true}
  schedule: cosine
  warmup: 0.02
  input_dropout: {low: 0.08, high: 0.25}
  dropout: {low: 0.05, high: 0.3}
  weight_decay: {low: 0.03, high: 0.15, log: true}
  label_smoothing: 0.1
  batch_size: 256
  epochs: 40
