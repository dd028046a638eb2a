# A loss and a metric of your own, on a table: the time that nine deliveries in ten will keep.
# The deliveries are made up. Try your own table with --data and --label.
model: pinball_loss.py:build
data: {train: deliveries.csv, label: minutes, validation: 0.25}
metric: {name: val_pinball, goal: minimize}
trials: 12
params:
  width: {low: 16, high: 128, log: true}
  learning_rate: {low: 1e-3, high: 3e-2, log: true}
  batch_size: 32
  epochs: 27
