"""Local paths and gs:// and s3:// URIs alike: reading and writing them, temporary folders and archives."""

from typing import TYPE_CHECKING

from opship.core.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.core.storage.locations import MissingError as MissingError, is_remote as is_remote, join as join
    from opship.core.storage.transfers import (
        checksums as checksums,
        copy_folder as copy_folder,
        digest as digest,
        exists as exists,
        fetch as fetch,
        fetch_files as fetch_files,
        fetch_for_process as fetch_for_process,
        held_in as held_in,
        local_draft as local_draft,
        publish as publish,
        read_bytes as read_bytes,
        remove as remove,
        remove_folder as remove_folder,
        sizes as sizes,
        subfolders as subfolders,
        write_bytes as write_bytes,
    )
    from opship.core.storage.updates import check_conditional_writes as check_conditional_writes, update as update
else:
    __getattr__ = lazy_imports(__name__)
