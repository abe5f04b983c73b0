# Muon for convolution filters, and AdamW for the other parameters.
_target_: fewshot.training.muon.Muon
lr: 5.0e-3
weight_decay: 0.05
filter_lr_scale: 3.0 # filters take steps of lr times this
filter_momentum: 0.9
