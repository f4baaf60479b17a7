"""The page on which lesions are outlined on CT."""

from pylorus.viewer.outlining.session import Outlining

__all__ = ["Outlining"]
