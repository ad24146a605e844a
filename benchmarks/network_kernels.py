"""Compiles the Triton kernels at full size for cards that need not be here, and prints what each would use.

python benchmarks/network_kernels.py 90 87 80
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from rail_recon.backbones.transformer.layers.block import Sizes
from rail_recon.backbones.transformer.layers.kernels import Kernels
from rail_recon.backbones.transformer.layers.trial import exercise

INSTRUCTIONS = "wgmma", "mma.sync", "cp.async.bulk.tensor", "cp.async.cg"


def report(capability: int) -> None:
    run = triton.JITFunction.run

    def compile_only(function: triton.JITFunction, *arguments: object, warmup: bool, **options: object) -> None:
        kernel = run(function, *arguments, warmup=True, **options)
        with tempfile.TemporaryDirectory() as folder:
            (binary := Path(folder, "kernel.cubin")).write_bytes(kernel.asm["cubin"])
            usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary], text=True)
        variant = " ".join(f"{name}={options[name]}" for name in ("PAIR", "BOUNDED") if name in options)
        print(
            f"sm_{capability} {kernel.name:17} {variant:14}",
            *re.findall(r"(?:REG|STACK):\d+", usage),
            f"SHARED:{kernel.metadata.shared}",
            *(name for name in INSTRUCTIONS if name in kernel.asm["ptx"]),
        )

    driver = mock.Mock(
        get_current_device=lambda: capability, get_current_target=lambda: GPUTarget("cuda", capability, 32)
    )
    triton.runtime.driver.set_active(driver)
    with mock.patch.object(triton.JITFunction, "run", compile_only):
        exercise(Kernels(copy_engine=capability >= 90), torch.device("cpu"), torch.bfloat16, Sizes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capabilities", type=int, nargs="+", help="90 is an H100, 87 a Jetson Orin, 89 an RTX 40")
    for capability in parser.parse_args().capabilities:
        report(capability)
