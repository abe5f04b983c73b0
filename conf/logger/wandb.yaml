# The run folder alone.
_target_: fewshot.training.loggers.Logger
