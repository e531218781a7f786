"""A single CMA-ES run on NumPy arrays. Equation numbers refer to Hansen's 2016 tutorial."""

import math

import numpy as np

from tunekit.history import Array

_EPSILON = 1e-30


class DiagonalCovariance:
    """The separable form (Ros and Hansen 2008), whose cost is linear in the dimension."""

    def __init__(self, matrix: Array) -> None:
        self.variances: Array = matrix if matrix.ndim == 1 else matrix.diagonal().copy()
        self.axis_lengths: Array = np.sqrt(self.variances)

    def apply_covariance(self, normals: Array) -> Array:
        """Transform standard normal vectors to vectors with this covariance."""
        return normals * self.axis_lengths

    def whiten_steps(self, steps: Array) -> Array:
        return steps / self.axis_lengths

    def update_matrix(self, decay: float, vectors: Array, weights: Array) -> None:
        """Scale the matrix by `decay` and add the weighted outer products of `vectors`."""
        blended = decay * self.variances + weights @ vectors**2
        self.variances = np.maximum(blended, np.maximum(0.1 * self.variances, _EPSILON))
        self.axis_lengths = np.sqrt(self.variances)


class FullCovariance:
    def __init__(self, matrix: Array) -> None:
        self._matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
        self._decompose_matrix()

    def apply_covariance(self, normals: Array) -> Array:
        return np.asarray(normals @ self._root)

    def whiten_steps(self, steps: Array) -> Array:
        return np.asarray(steps @ self._inverse_root)

    def update_matrix(self, decay: float, vectors: Array, weights: Array) -> None:
        self._matrix = decay * self._matrix + (vectors.T * weights) @ vectors
        self._drift += float(weights[weights > 0].sum())
        # In high dimensions the matrix changes slowly, so decompose lazily (section B.2).
        if self._drift * len(self._matrix) > 0.25:
            self._decompose_matrix()

    def _decompose_matrix(self) -> None:
        eigenvalues, axes = np.linalg.eigh(self._matrix)
        self.axis_lengths: Array = np.sqrt(np.maximum(eigenvalues, _EPSILON))
        self.variances: Array = np.maximum(self._matrix.diagonal(), _EPSILON)
        self._root: Array = (axes * self.axis_lengths) @ axes.T
        self._inverse_root: Array = (axes / self.axis_lengths) @ axes.T
        self._drift = 0.0


def get_default_popsize(dimension: int) -> int:
    return 4 + int(3 * math.log(dimension))  # (48)


class Constants:
    """The weights and learning rates for a dimension `n` and a population size."""

    def __init__(self, n: int, popsize: int, is_separable: bool) -> None:
        raw = math.log((popsize + 1) / 2) - np.log(np.arange(1, popsize + 1))  # (49)
        self.mu = popsize // 2
        positive, negative = raw[: self.mu], raw[self.mu :]
        self.mu_eff = mu_eff = float(positive.sum() ** 2 / (positive**2).sum())
        self.c_sigma = (mu_eff + 2) / (n + mu_eff + 3)  # (55)
        self.d_sigma = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1) + self.c_sigma
        self.c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)  # (56)
        # A diagonal has fewer free parameters, which allows higher rates (Ros and Hansen 2008).
        speed_up = max(1, (n + 2) / 3) if is_separable else 1
        self.c_1 = min(0.5, speed_up * 2 / ((n + 1.3) ** 2 + mu_eff))  # (57)
        c_mu = speed_up * 2 * (0.25 + mu_eff - 2 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff)  # (58)
        self.c_mu = min(1 - self.c_1, c_mu)
        alpha = min(
            1 + self.c_1 / self.c_mu,  # (50)
            1 + 2 * negative.sum() ** 2 / (negative**2).sum() / (mu_eff + 2),  # (51)
            math.inf if is_separable else (1 - self.c_1 - self.c_mu) / (n * self.c_mu),  # (52)
        )
        self.weights = np.concatenate(  # (53)
            [positive / positive.sum(), alpha * negative / -negative.sum()]
        )
        #: The expected length of a standard normal vector.
        self.chi_n = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))
        #: Steps are clipped to this length (Hansen 2011, on injected solutions).
        self.c_y = math.sqrt(n) + 2 * n / (n + 2)


class Strategy:
    def __init__(
        self, mean: Array, sigma: float, cov: Array, popsize: int, is_separable: bool
    ) -> None:
        """Start a run. `cov` is the initial covariance matrix or its diagonal."""
        self.mean = mean
        self.sigma = sigma
        self.covariance = DiagonalCovariance(cov) if is_separable else FullCovariance(cov)
        self.constants = Constants(len(mean), popsize, is_separable)
        self.generation = 0
        self._p_sigma = np.zeros(len(mean))
        self._p_c = np.zeros(len(mean))

    def adapt_distribution(self, y: Array, y_sigma: Array) -> None:
        """Adapt the covariance to the steps `y`, and the step size to `y_sigma`.

        Both have shape (popsize, dimension), best first: offsets from the mean in units of sigma.
        """
        k, n, mu = self.constants, len(self.mean), self.constants.mu
        z = self.covariance.whiten_steps(y)
        lengths = np.sqrt(np.einsum("ij,ij->i", z, z)) + 1e-100
        clipping = np.minimum(1, k.c_y / lengths[:mu])
        w_positive, w_negative = k.weights[:mu] * clipping, k.weights[mu:]
        self.generation += 1

        self._p_sigma *= 1 - k.c_sigma  # (43)
        gain = math.sqrt(k.c_sigma * (2 - k.c_sigma) * k.mu_eff)
        self._p_sigma += gain * self.covariance.whiten_steps(w_positive @ y_sigma[:mu])
        relative_length = math.sqrt(self._p_sigma @ self._p_sigma) / k.chi_n
        bias = math.sqrt(1 - (1 - k.c_sigma) ** (2 * self.generation))
        h_sigma = relative_length / bias < 1.4 + 2 / (n + 1)
        self._p_c *= 1 - k.c_c  # (45)
        self._p_c += h_sigma * math.sqrt(k.c_c * (2 - k.c_c) * k.mu_eff) * (w_positive @ y[:mu])

        w = np.concatenate([w_positive * clipping, w_negative * n / lengths[mu:] ** 2])  # (46)
        decay = 1 - k.c_1 - k.c_mu * (1 + w_negative.sum())
        decay += (not h_sigma) * k.c_1 * k.c_c * (2 - k.c_c)
        self.covariance.update_matrix(  # (47)
            decay, np.concatenate([self._p_c[None], y]), np.concatenate([[k.c_1], k.c_mu * w])
        )
        self.sigma *= math.exp(min(1, k.c_sigma / k.d_sigma * (relative_length - 1)))  # (44)
