# As the code released by Moreira et al. has it: saturation in place of hue.
_target_: fewshot.data.augmentation.Augmentation
scale: [0.08, 1.0]
ratio: [0.75, 1.3333333333333333]
brightness: 0.4
contrast: 0.4
saturation: 0.4
hue: 0.0
flip: 0.5
