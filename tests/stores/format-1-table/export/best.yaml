# `mnist-exp train` on this file gives the exported model again.
name: table-best
data:
  train: ../churn.csv
  validation: 0.1
  split_seed: 0
metric: val_accuracy
seed: 1495516105
params:
  hidden_sizes: [6]
  activation: relu
  loss: cross_entropy
  init: truncated_normal
  init_stddev: auto
  output_init: like_hidden
  bias_init: zeros
  optimizer: adam
  learning_rate: 0.005360348735553094
  schedule: constant
  warmup: 0.0
  dropout: 0.1
  input_dropout: 0.0
  input_noise: 0.0
  weight_decay: 0.0
  max_norm: 0.0
  label_smoothing: 0.0
  class_weight: none
  batch_size: 16
  epochs: 9
  shuffle: true
  keep: best
  scaling: standard
expect:
  val_accuracy: 0.875
  test_accuracy: 0.9444444444444444
  weights_hash: c5243c6fe7da51b1
  data_hash: 39454c44fa38c46bfefd8c7b8b89f90bb68f999a1c7a4ec840d2b208e0781061
  processor: x86_64 AMD EPYC
  tensorflow: 2.22.1
  numpy: 2.4.6
  mnist-exp: 0.1.0
