# A first sweep: about a minute on two cores. Try it on your own data with --data.
data: mnist
trials: 30
params:
  learning_rate: {low: 3e-4, high: 3e-2, log: true}
  init_stddev: {low: 0.005, high: 0.5, log: true}
  hidden_sizes: {depth: {low: 1, high: 2}, width: {low: 32, high: 384, log: true}}
  activation: {choices: [relu, sigmoid, tanh]}
  loss: {choices: [cross_entropy, mse]}
  schedule: cosine
  epochs: 9
