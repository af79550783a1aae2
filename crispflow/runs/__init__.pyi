from .images import Outcome as Outcome
from .images import each_image as each_image
from .options import ClipOptions as ClipOptions
from .options import RunOptions as RunOptions
