# `mnist-exp train` on this file gives the exported model again.
format: 2
name: churn-best
data:
  train: /project/churn.csv
  label: churn
  task: classification
  split_seed: 0
  folds: 2
  group: none
  time: none
  copies: apart
metric: val_log_loss
seed: 1495516105
refit: false
params:
  hidden_sizes: [6]
  activation: relu
  loss: cross_entropy
  init: truncated_normal
  init_stddev: auto
  output_init: like_hidden
  bias_init: zeros
  optimizer: adam
  learning_rate: 0.015
  schedule: cosine
  warmup: 0.0
  dropout: 0.1
  input_dropout: 0.0
  input_noise: 0.0
  weight_decay: 0.02
  max_norm: 0.0
  label_smoothing: 0.0
  class_weight: none
  calibration: rates
  batch_size: 32
  epochs: 4
  shuffle: true
  keep: best
  numeric_embedding: 4
  embedding_frequency: 0.02
  input_scale: true
  sparsity: 1.0e-05
  scaling: robust
expect:
  val_accuracy: 0.7962962962962963
  val_log_loss: 0.43871633995440124
  test_accuracy: 1.0
  test_log_loss: 0.2961264573217414
  weights_hash: 22fc433cb3b0d112
  data_hash: acdc41312bb65eb72115f897d4e65d42e45a841dcd095e9ee0b45e767d9f8660
  processor: x86_64 AMD EPYC
  tensorflow: 2.22.1
  numpy: 2.4.6
  mnist-exp: 0.2.0
