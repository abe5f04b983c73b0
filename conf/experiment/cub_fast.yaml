# @package _global_
# Whole-class training on CUB.
defaults:
  - /recipe/fast@_global_
  - override /data: cub
  - override /augmentation: mild
  - override /backbone: conv4_fast
  - override /geometry: euclidean_fixed
  - override /objective: whole_class
  - override /optimizer: muon
  - override /scheduler: one_cycle

early_sizes: [48, 64]
optimizer:
  weight_decay: 0.5
trainer:
  max_epochs: 42
  check_val_every_n_epoch: 7
