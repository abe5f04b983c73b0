# The model comes from the checkpoint; geometry=, head= and their keys change it. See docs/predict.md.
defaults:
  - command
  - _self_
  - backbone: null
  - geometry: null
  - head: null

checkpoint: null # a run folder, a checkpoint or a saved classifier; or none, with backbone=timm
support: null # class folders or a CSV: export a whole classifier, and not the encoder alone
output: model.onnx
device: auto # embeds the examples
trust: false # let the checkpoint build classes from outside fewshot

hydra:
  job:
    name: fewshot-export
