from .demonstration import demo as demo
from .edge_runs import edges as edges
from .exporting import export as export
from .flow_runs import flow as flow
from .images import Outcome as Outcome
from .images import each_image as each_image
from .options import ClipOptions as ClipOptions
from .options import RunOptions as RunOptions
