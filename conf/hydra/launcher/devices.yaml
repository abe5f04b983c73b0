# Each job in a fresh process, on the next free GPU or share of the cores.
_target_: hydra_plugins.fewshot.DevicesLauncher
jobs_per_device: null # null is 1 on a GPU; on a CPU it is one for every 4 cores, and at least 2
devices_per_job: null # sets trainer.devices; null follows it
