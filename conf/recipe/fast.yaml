# @package _global_
# What the whole-class experiments share. Chosen on CUB's validation classes: see docs/results.md.
head:
  scale: 0.5
episodes:
  train: {count: 100}
  val: {way: 5, shot: 1, query: 15, count: 2000}
  test: {way: 5, shot: 1, query: 15, count: 10000}
