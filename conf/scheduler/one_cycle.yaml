_target_: torch.optim.lr_scheduler.OneCycleLR
max_lr: ${optimizer.lr}
total_steps: auto # the length of the run
pct_start: 0.3
interval: step
