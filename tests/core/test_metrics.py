import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier

from committee.core.metrics import balanced_accuracy, class_scores, confusion_matrix, usual_scores
from committee.data.targets import Target
from committee.data.task import Task
from committee.learners.external.estimators import member_output


@pytest.mark.parametrize("n_classes", [2, 20])
def test_class_scores_are_scikit_learns(n_classes):
    rng = np.random.default_rng(0)
    y, weight = rng.integers(n_classes, size=900).astype(np.int8), rng.random(900)
    probabilities = rng.dirichlet(np.full(n_classes, 3), 900)
    y_pred, options = probabilities.argmax(1), {"sample_weight": weight}
    target = Target(y, Task.classification(np.arange(n_classes)))
    expected = {
        "log_loss": metrics.log_loss(y, probabilities, **options),
        "accuracy": metrics.accuracy_score(y, y_pred, **options),
    }
    if n_classes == 2:
        expected["auc"] = metrics.roc_auc_score(y, probabilities[:, 1], **options)
    assert usual_scores(target, probabilities, weight) == pytest.approx(expected)
    matrix = confusion_matrix(target, probabilities, weight)
    np.testing.assert_allclose(matrix, metrics.confusion_matrix(y, y_pred, **options))
    by_class = metrics.precision_recall_fscore_support(y, y_pred, average=None, **options)[:3]
    np.testing.assert_allclose(list(class_scores(matrix).values()), by_class)
    balanced = metrics.balanced_accuracy_score(y, y_pred, **options)
    assert balanced_accuracy(target, probabilities, weight) == pytest.approx(balanced)


def test_value_scores_are_scikit_learns():
    y, predicted, weight = np.random.default_rng(0).random((3, 50))
    functions = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [function(y, predicted, sample_weight=weight) for function in functions]
    assert list(
        usual_scores(Target.of_numbers(y), predicted[:, None], weight).values()
    ) == pytest.approx(expected)


def test_a_class_missing_from_training_keeps_its_column():
    model = DummyClassifier().fit([[0]] * 4, ["a", "c", "c", "c"])
    assert member_output(model, [[0]], Task.classification(np.array(["a", "b", "c"]))).tolist() == [
        [0.25, 0, 0.75]
    ]
