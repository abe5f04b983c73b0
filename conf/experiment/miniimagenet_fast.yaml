# @package _global_
# Whole-class training on miniImageNet.
defaults:
  - /recipe/fast@_global_
  - override /data: miniimagenet

early_sizes: [48, 64]
optimizer:
  weight_decay: 0.1
trainer:
  max_epochs: 135
  check_val_every_n_epoch: 27
