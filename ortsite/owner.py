"""Runs a command as the data folder's owner, so that the folder's files stay that user's."""

import os
import shutil
import sys
from pathlib import Path

from inference.system.run_folder import RunFolder

# These let it read and write what root has named, and listen on a low port, as root could.
KEPT_CAPABILITIES = "+dac_override,+net_bind_service"


def become_owner(folder: Path, is_server: bool) -> None:
    """Returns only if this process may use the folder as it is. Root starts again as its owner."""
    # The run folder is made by the first user of the data folder, who need not own that.
    run = RunFolder(folder).root
    places = [run] if is_server else [run, folder]
    owner = next((place.stat() for place in places if os.path.exists(place)), None)  # noqa: PTH110
    if owner is None or owner.st_uid == os.geteuid():
        return
    setpriv = shutil.which("setpriv")
    if os.geteuid() == 0 and setpriv:
        identity = ["--reuid", str(owner.st_uid), "--regid", str(owner.st_gid), "--keep-groups"]
        rights = ["--inh-caps", KEPT_CAPABILITIES, "--ambient-caps", KEPT_CAPABILITIES]
        # Bytecode that the owner owned could be changed, and would later be run by root.
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [setpriv, *identity, *rights, sys.executable, *sys.orig_argv[1:]]
        os.execve(setpriv, command, variables)
    # A container may be given another user id at each start, with the folder open to its group.
    if os.geteuid() == 0 or (not is_server and os.path.exists(run)):  # noqa: PTH110
        raise SystemExit(
            f"ortsite: the data folder {folder} belongs to user {owner.st_uid}, whose server could "
            f"not read what this command wrote. Run it as that user: sudo -u '#{owner.st_uid}' ..."
        )
