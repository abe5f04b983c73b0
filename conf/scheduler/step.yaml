_target_: torch.optim.lr_scheduler.StepLR
step_size: 40 # epochs
gamma: 0.8
interval: epoch
