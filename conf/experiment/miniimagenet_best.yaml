# @package _global_
# Our most accurate Conv-4 on miniImageNet, in 150 minutes on two cores. Chosen on validation classes: see docs/results.md.
defaults:
  - /recipe/fast@_global_
  - override /head: whitened
  - override /data: miniimagenet

early_sizes: [48, 48, 64]
backbone:
  width: [64, 128, 192]
  average_sizes: [64, 104]
head:
  scale: 0.4
  shrinkage: 0.95
objective:
  batch_size: 128
optimizer:
  weight_decay: 0.2
trainer:
  max_epochs: 120
  check_val_every_n_epoch: 120 # averaging over sizes makes a validation take minutes
