"""Data sources: each reads the layouts that people hold into one `DataIndex`."""

from fewshot.data.cub import Cub
from fewshot.data.folder import Folder
from fewshot.data.glyphs import Glyphs
from fewshot.data.index import DataIndex, DataSource, Images, Split
from fewshot.data.miniimagenet import MiniImageNet
from fewshot.data.reading import FileImages

__all__ = ["Cub", "DataIndex", "DataSource", "FileImages", "Folder", "Glyphs", "Images", "MiniImageNet", "Split"]
