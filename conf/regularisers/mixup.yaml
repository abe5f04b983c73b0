# Blend training images in pairs, and their labels alike. It needs a whole-class objective.
mixup:
  _target_: fewshot.training.objectives.Mixup
  alpha: 0.4 # the blend is drawn from Beta(alpha, alpha)
