import os

import torch

# Triton reads this as it defines a kernel, so it has to be set before any test imports them.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
