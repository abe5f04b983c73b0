# Hide a random square of each training image.
cutout:
  _target_: fewshot.training.objectives.Cutout
  side: 0.4 # as a share of the image's side
