# Your own images. docs/data.md lists the layouts.
_target_: fewshot.data.Folder
root: null # class folders, train/val/test folders, a CSV, or a folder that holds one
split_seed: 0 # draws the val and test classes that the layout does not give
skip_broken: false # true leaves out images that cannot be read, and names them
