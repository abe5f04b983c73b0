# The whole image, unchanged.
_target_: fewshot.data.augmentation.Augmentation
scale: [1.0, 1.0]
ratio: [1.0, 1.0]
brightness: 0.0
contrast: 0.0
saturation: 0.0
hue: 0.0
flip: 0.0
