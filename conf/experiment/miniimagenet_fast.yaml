# @package _global_
# Whole-class training on miniImageNet.
defaults:
  - /recipe/fast@_global_
  - override /data: miniimagenet
  - override /augmentation: mild
  - override /backbone: conv4_fast
  - override /geometry: euclidean_fixed
  - override /objective: whole_class
  - override /optimizer: muon
  - override /scheduler: one_cycle

early_sizes: [48, 64]
optimizer:
  weight_decay: 0.1
trainer:
  max_epochs: 135
  check_val_every_n_epoch: 27
