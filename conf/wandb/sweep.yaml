# For `wandb sweep`. Each parameter reaches fewshot-train as key=value; put fixed overrides in `command`.
program: fewshot-train
project: fewshot
method: bayes
run_cap: 30
metric:
  name: best/val_accuracy
  goal: maximize
parameters:
  geometry:
    values: [euclidean_fixed, poincare, lorentz]
  backbone.dim:
    values: [16, 128, 1024]
  optimizer.lr:
    distribution: log_uniform_values
    min: 1.0e-4
    max: 1.0e-2
command:
  - ${env}
  - ${program}
  - ${args_no_hyphens}
