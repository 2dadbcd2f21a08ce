import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from stacking import confusion_measures, scores_by


def test_scores_by_matches_sklearn_on_a_subgroup(forest_model, binary_table):
    red_rows = forest_model.oof.filter(binary_table["colour"] == "red")
    score = scores_by(forest_model, "colour", ["auc"]).filter(value="red")["auc"].item()
    assert score == pytest.approx(roc_auc_score(red_rows["flag"], red_rows["p"]))


def test_confusion_measures_match_sklearn(forest_model):
    oof = forest_model.oof
    expected = confusion_matrix(oof["flag"], oof["p"] > 0.5, normalize="true")
    measures = confusion_measures(forest_model)
    assert [measures["tnr"], measures["fpr"]] == pytest.approx(expected[0])
    assert measures["tpr"] == pytest.approx(expected[1, 1])
