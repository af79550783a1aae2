"""The arrays and small records that stages exchange, and the validation of input."""

from crispflow.types.arrays import as_array, as_flow, require_same_size, size_text
from crispflow.types.contours import Contours
from crispflow.types.edge_map import EdgeDetector, EdgeMap, EdgesLike, as_edges
from crispflow.types.errors import InputError, choose, naming
from crispflow.types.hierarchy import Hierarchy
from crispflow.types.images import as_image, as_images
from crispflow.types.intensities import IntensityRange
from crispflow.types.labels import Annotation, as_labels
from crispflow.types.matches import Matches
from crispflow.types.proposals import Proposals

__all__ = [
    "Annotation",
    "Contours",
    "EdgeDetector",
    "EdgeMap",
    "EdgesLike",
    "Hierarchy",
    "InputError",
    "IntensityRange",
    "Matches",
    "Proposals",
    "as_array",
    "as_edges",
    "as_flow",
    "as_image",
    "as_images",
    "as_labels",
    "choose",
    "naming",
    "require_same_size",
    "size_text",
]
