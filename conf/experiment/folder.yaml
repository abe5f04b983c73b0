# @package _global_
# Whole-class training for a small set of your own. data=folder chooses it, unless you name another experiment.
defaults:
  - /recipe/fast@_global_
  - override /data: folder

episodes:
  adapt: true
trainer:
  max_epochs: 10
  check_val_every_n_epoch: 2
