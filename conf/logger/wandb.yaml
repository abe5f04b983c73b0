# Weights & Biases: online if you are logged in, and otherwise offline. Null leaves a setting to wandb's own.
_target_: fewshot.training.wandb_logger.WandbLogger
project: null # WANDB_PROJECT, or else fewshot
entity: null
tags: null
mode: null # online, offline or disabled
log_checkpoint: false # upload best.ckpt as an artifact
timeout: 30 # the most seconds to wait for the server, at the start and at the end
