"""The paper's round: p weak learners vote, and their vote is one step of AdaBoost.

The equations are those of Allende-Cid and others, "Subsampling the Concurrent AdaBoost Algorithm". For more
than two classes, α and the upper bound on ε are those of SAMME, the standard extension of AdaBoost.
"""

from functools import partial

import numpy as np

from fewfit._arrays import IntArray
from fewfit.boosting._ensemble import Booster, Ensemble, Step
from fewfit.boosting._inputs import TrainingData
from fewfit.boosting._kernels import Distribution
from fewfit.boosting._parameters import Schedule
from fewfit.boosting._weak_learners import FeatureSubsets, Members, Trainer
from fewfit.boosting.losses import ExponentialLoss

MAX_ATTEMPTS = 50  # to draw a round whose vote is more accurate than random guessing
MIN_EPSILON = 1e-10  # keeps α finite when ε = 0


class DiscreteBooster(Booster):
    """Algorithm 1. D is the distribution over the rows from which the resamples are drawn."""

    def __init__(self, loss: ExponentialLoss, trainer: Trainer, data: TrainingData) -> None:
        super().__init__(trainer, data)
        self.loss, self.class_count = loss, loss.class_count
        self.D = Distribution(data.weights)
        d = len(trainer.stored_counts)
        self._all_features = FeatureSubsets.create(np.arange(d), trainer.p, root_count=d, branch_count=d)

    def fit_round(self, draw_count: int, schedule: Schedule) -> list[Step]:
        for _ in range(MAX_ATTEMPTS):
            h = self._fit_weak_hypotheses(draw_count, schedule.depth)  # equation 3, p times
            E = self._combine_votes(h)  # equation 4
            misclassified, epsilon = self._compute_error(E)  # equation 1
            if epsilon < 1 - 1 / self.class_count - 1e-12:
                alpha = schedule.learning_rate * self._compute_alpha(epsilon)  # equation 2
                self._update_distribution(misclassified, epsilon, alpha)
                return [Step(E, alpha, epsilon)]
        return []

    def _fit_weak_hypotheses(self, draw_count: int, depth: int) -> Members:
        """Equation 3: each h is the weak learner that best fits a separate resample from D."""
        fit = partial(self.trainer.learner.fit_classes, y=self.data.y, class_count=self.class_count)
        return self.trainer.fit_members(fit, self.D.draw_rows, draw_count, depth, self._all_features)

    def _combine_votes(self, h: Members) -> Members:
        """The terms of equation 4, E(x) = sign Σ φ h(x), where φ is a member's accuracy on its resample.

        The printed equation has the true label inside the sign, which is unknown at prediction time.
        """
        phi = h.correct_counts[:, None, None]  # a count gives the same vote as a share, and exact ties
        predicted = h.values[:, None, :]  # axes: member, class, leaf
        if self.class_count == 2:
            votes = phi * np.where(predicted, 1, -1)
        else:
            votes = phi * (predicted == np.arange(self.class_count)[:, None])
        return h._replace(values=votes.astype(np.float32))

    def _compute_error(self, E: Members) -> tuple[IntArray, float]:
        """Equation 1: the mask of E(x) ≠ y over all n rows, and ε, the sum of D over that mask."""
        misclassified, weight = self.trainer.find_misclassified(E.values, self.data.y, self.D.weights)
        return misclassified, weight / self.D.total

    def _compute_alpha(self, epsilon: float) -> float:
        """The α that solves equation 2: ½ ln((1 − ε) / ε) for two classes."""
        odds = (1 - epsilon) / max(epsilon, MIN_EPSILON)
        return 0.5 * np.log(odds * (self.class_count - 1))

    def _update_distribution(self, misclassified: IntArray, epsilon: float, alpha: float) -> None:
        """D ← D exp(−α y E(x)) / Z, where Z makes the weights sum to 1."""
        if epsilon > 0:
            if_correct, if_wrong = np.exp(-min(2 * alpha, 200)), 1.0  # divided by exp(α) against overflow
            Z = self.D.total * ((1 - epsilon) * if_correct + epsilon * if_wrong)
            self.D.reweight(misclassified, if_false=if_correct / Z, if_true=if_wrong / Z)

    def build_ensemble(self) -> Ensemble:
        """The strong hypothesis H(x) = Σ α E(x). Without any round, it predicts the class prior."""
        prior = self.loss.compute_prior(self.data.y, self.data.weights)
        return Ensemble(self.trainer, self.rounds, np.zeros_like(prior) if self.rounds else prior, votes=True)
