defaults:
  - override hydra/sweeper: tunekit
  - _self_

model:
  C: 1.0
  gamma: 0.01
  kernel: rbf

hydra:
  sweeper:
    storage: hydra.db
    direction: maximize
    total_trials: 20
    params:
      model.C: tag(log, interval(0.01, 100))
      model.gamma: tag(log, interval(0.001, 1))
      model.kernel: choice(rbf, poly)
