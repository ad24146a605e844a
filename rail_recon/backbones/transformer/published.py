"""Where the published checkpoints are, and fetching them."""

import logging
from importlib.util import find_spec
from pathlib import Path

from rail_recon.errors import RailReconError

CHECKPOINTS = {
    "lingbot-map": ("robbyant/lingbot-map", "lingbot-map-long.pt"),
    "longstream": ("NicolasCC/LongStream", "50_longstream.pt"),
}
"""Each network's repository and file on Hugging Face."""

logger = logging.getLogger(__name__)


def missing_packages() -> str | None:
    """What to install, if the optional packages are absent."""
    missing = [package for package in ("torch", "huggingface_hub", "safetensors") if find_spec(package) is None]
    return f"the networks need {', '.join(missing)}: pip install '.[torch]' in the clone" if missing else None


def require_network(name: str) -> None:
    if name not in CHECKPOINTS:
        raise RailReconError(f"{name} is no network: choose {' or '.join(CHECKPOINTS)}")
    if remedy := missing_packages():
        raise RailReconError(remedy)


def cached_weights(network: str) -> Path | None:
    """The checkpoint, if it is on this machine already. Asks no server."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(*CHECKPOINTS[network])
    return Path(path) if isinstance(path, str) else None


def published_weights(network: str) -> Path:
    """The checkpoint, downloaded if need be."""
    from huggingface_hub import hf_hub_download

    if path := cached_weights(network):
        return path
    repository, file = CHECKPOINTS[network]
    logger.info("Downloading %s from %s, about 5 GB.", file, repository)
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # The hub passes on its HTTP library's errors, which differ between its versions.
        cause = str(error).strip().partition("\n")[0]
        raise RailReconError(
            f"cannot download {file} from {repository} ({cause}); copy it from another machine and give --weights"
        ) from error
