"""What a rollout is to reach, whether it may, and what the versions are afterwards."""

from dataclasses import dataclass, replace
from typing import Literal

from opship.core.formats.bundle import Bundle
from opship.release.versions import Overview, Version, next_release, why_withdrawn

ANY_VERSION = "any"
"""As `judged_against`: the verdict does not depend on what is live."""
UNJUDGED = "unjudged"
"""As `judged_against`: nothing compared the model with a live one, so it replaces one only with `baseline=none`."""


@dataclass(frozen=True)
class Goal:
    """A version that is to be live, or to wait for approval."""

    purpose: Literal["release", "refresh", "approval", "rollback"]
    version: Version
    """Known by its digest and image: it may have no id yet."""
    judged_against: str = ANY_VERSION
    """The id of the version that must still be live; empty for none."""
    bundle: Bundle | None = None
    """In a release, the files to copy to `version.bundle`."""
    needs_approval: bool = False
    withdraws: str = ""
    """In a rollback, the version that is left."""
    origin: str = ""
    """In a release, where `bundle` was fetched from."""

    @property
    def is_rollback(self) -> bool:
        return self.purpose == "rollback"

    def refusal(self, known: Version | None, live: Version | None) -> str:
        """Return why the version must not go live, or nothing. `known` is the registry's own, if it has it yet."""
        if known and live and known.id == live.id:
            return ""
        if known and known.withdrawn and not self.is_rollback:
            return why_withdrawn(known)
        if self.judged_against not in (ANY_VERSION, live.id if live else ""):
            then = f"against version {self.judged_against}" if self.judged_against else "when nothing was live"
            now = f"version {live.id}" if live else "nothing"
            return f"The model was judged {then}, and {now} is live now. Run the pipeline again."
        return ""

    def waits(self, live: Version | None) -> bool:
        """Tell whether the version is to be pending. The live bundle needs no approval, on whatever image."""
        return self.needs_approval and not (live and live.digest == self.version.digest)

    def reached(self, before: Overview, version: Version) -> Overview:
        """Return the versions once the goal is reached, for a registry that can change them all in one write.

        `version` is the goal's, with its id.
        """
        by_id = {one.id: replace(one, withdrawn=True) if one.id == self.withdraws else one for one in before.versions}
        if self.waits(before.live):
            by_id[version.id] = replace(version, pending=True, judged_against=before.live_id)
            return Overview(list(by_id.values()), before.live)
        release = next_release(before.versions)
        by_id[version.id] = replace(version, release=release, withdrawn=False, pending=False, judged_against="")
        return Overview(list(by_id.values()), by_id[version.id])
