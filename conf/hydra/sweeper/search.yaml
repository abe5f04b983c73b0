# Optuna's search for the best validation accuracy. Needs fewshot[optuna], and takes every key of its sweeper.
defaults:
  - optuna
  - _self_

direction: maximize
n_trials: 30
n_jobs: 2 # trials that are drawn together; set it to the launcher's number of slots
max_failure_rate: 1.0 # a trial that diverges does not end the search
sampler:
  seed: 0 # a search that is started again then draws the same trials, and finds them finished
