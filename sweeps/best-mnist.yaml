# An accurate dense network for MNIST, in about ten minutes on two cores.
# Strong noise learns slowly and pays late, so no trial is pruned.
data: mnist
trials: 8
pruner: none
confirm: {top: 2, seeds: 2}
params:
  hidden_sizes: {choices: [[512, 512, 512], [640, 384, 384]]}
  activation: gelu
  learning_rate: {low: 1.5e-3, high: 3e-3, log: true}
  schedule: cosine
  warmup: 0.02
  input_noise: {low: 0.2, high: 0.45}
  input_dropout: {low: 0.1, high: 0.3}
  weight_decay: {low: 0.03, high: 0.1, log: true}
  label_smoothing: 0.1
  batch_size: 256
  epochs: 50
