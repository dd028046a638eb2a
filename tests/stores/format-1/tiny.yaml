data: mnist
trials: 8
confirm: {top: 1, seeds: 1}
params:
  learning_rate: {low: 1e-3, high: 1e-1, log: true}
  hidden_sizes: {depth: 1, width: {low: 3, high: 6}}
  steps: 900
