# Any function: a forest from scikit-learn, on the small digits that come with it.
objective: forest.py:objective
metric: {name: error, goal: minimize}
trials: 30
params:
  criterion: {choices: [gini, entropy]}
  max_depth: {choices: [4, 8, null]}
  max_features: {low: 0.03, high: 0.6, log: true}
  min_samples_leaf: {low: 1, high: 10}
