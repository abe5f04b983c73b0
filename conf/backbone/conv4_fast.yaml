# Conv-4 as the whole-class recipes use it.
defaults:
  - conv4
  - _self_

dim: 512
standardise: true
average_flips: true
crop_fraction: 0.875
