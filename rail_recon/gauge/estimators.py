"""Small robust estimators for quantities that hardly change."""

from collections import deque
from statistics import median

import numpy as np

from rail_recon.arrays import Array


class Regression:
    """A Kalman filter for `value = features . coefficients`, which gives outliers little weight."""

    def __init__(self, mean: tuple[float, ...], sigma: tuple[float, ...], wander: float) -> None:
        """`wander` is how far the first coefficient may move from one sample to the next."""
        self.coefficients: Array = np.array(mean)
        self._covariance = np.diag(np.square(sigma))
        self._wander = wander
        self._lean = 0.0

    @property
    def value(self) -> float:
        return float(self.coefficients[0])

    @property
    def sigma(self) -> float:
        return float(self._covariance[0, 0] ** 0.5)

    def add(self, value: float, sigma: float, *features: float) -> None:
        """The first feature is always 1."""
        row = np.array((1.0, *features))
        self._covariance[0, 0] += self._wander**2
        error = value - row @ self.coefficients
        self._lean += (min(max(error / sigma, -4), 4) - self._lean) / 40
        if abs(self._lean) > 3:  # errors that stay on one side are no outliers: the camera has been moved
            self._covariance[0, 0] += error**2
            self._lean = 0.0
        reach = self._covariance @ row
        spread = row @ reach
        gain = reach / (spread + sigma**2 * (1 + error**2 / (spread + sigma**2) / 4))
        self.coefficients = self.coefficients + gain * error
        self._covariance -= np.outer(gain, reach)


class RunningMedian:
    def __init__(self, memory: int) -> None:
        self._samples: deque[float] = deque(maxlen=memory)
        self.count = 0
        self.value = self.sigma = 0.0

    def add(self, value: float) -> None:
        self._samples.append(value)
        self.count += 1
        if len(self._samples) < 50 or self.count % 10 == 0:
            self.value = median(self._samples)
            spread = 1.48 * median(abs(sample - self.value) for sample in self._samples)
            self.sigma = spread / max(len(self._samples) / 10, 1) ** 0.5  # about ten neighbours share an error
