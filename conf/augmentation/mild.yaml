# Larger crops and gentler colour changes, for short schedules.
_target_: fewshot.data.augmentation.Augmentation
scale: [0.5, 1.0]
ratio: [0.75, 1.3333333333333333]
brightness: 0.2
contrast: 0.2
saturation: 0.2
hue: 0.0
flip: 0.5
