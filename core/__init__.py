"""Ship TensorFlow models that need custom C++ ops. Importing this loads neither TensorFlow nor a cloud SDK.

The modules beside this one are what all the other folders share: errors, storage, tensors, child processes, the
pipeline parameters, and the library and bundle formats with their loaders.
"""

from typing import TYPE_CHECKING

from opship.errors import OpshipError
from opship.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.bundle_loader import load
    from opship.library_loader import load_library
    from opship.pipelines import Project
else:
    __getattr__ = lazy_imports(__name__, subpackages=("components", "kernels", "pipelines"))

__version__ = "0.2.0"
__all__ = ["OpshipError", "Project", "load", "load_library"]
