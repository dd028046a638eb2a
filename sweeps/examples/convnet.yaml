# Your own Keras model: a small convnet for MNIST. It ends within half an hour.
model: convnet.py:build
data: mnist
trials: 8
timeout: 28m
confirm: {top: 1, seeds: 2}
params:
  filters: {choices: [16, 24]}
  dropout: {low: 0.1, high: 0.4}
  shift: {low: 0.04, high: 0.1}
  learning_rate: {low: 2e-3, high: 8e-3, log: true}
  schedule: cosine
  warmup: 0.03
  weight_decay: 0.02
  label_smoothing: 0.1
  epochs: 12
