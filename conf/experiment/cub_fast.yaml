# @package _global_
# Whole-class training on CUB.
defaults:
  - /recipe/fast@_global_
  - override /data: cub

early_sizes: [48, 64]
optimizer:
  weight_decay: 0.5
trainer:
  max_epochs: 42
  check_val_every_n_epoch: 7
