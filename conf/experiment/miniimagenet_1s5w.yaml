# @package _global_
# Moreira et al. (2024): miniImageNet, tested at 1-shot 5-way.
defaults:
  - /recipe/paper@_global_
  - override /data: miniimagenet

hyperbolic_k: -0.01 # geometry.k, for whichever hyperbolic geometry is chosen
backbone:
  dim: 1600
episodes:
  train: {way: 30, shot: 1}
optimizer:
  lr: 5.0e-3
scheduler:
  gamma: 0.5
  step_size: 80
