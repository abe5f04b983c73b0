# @package _global_
# What the four experiments of Moreira et al. (2024) share.
defaults:
  - override /augmentation: paper
  - override /backbone: conv4
  - override /geometry: poincare
  - override /objective: episodic
  - override /optimizer: adam
  - override /scheduler: step

episodes:
  train: {query: 15, count: 100}
  val: {way: 5, shot: "${episodes.train.shot}", query: 15, count: 500}
  test: {way: 5, shot: "${episodes.train.shot}", query: 15, count: 10000}
trainer:
  max_epochs: 200
  check_val_every_n_epoch: 10
